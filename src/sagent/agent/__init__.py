"""The one agent loop. It knows no roles, storage or screens."""
