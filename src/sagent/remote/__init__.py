"""Workspaces on other machines: both ends of the line, and the NATS between them."""
