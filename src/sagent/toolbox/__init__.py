"""The owner's MCP servers: reading how they are started, and talking to them."""
