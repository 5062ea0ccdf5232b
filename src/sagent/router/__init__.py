"""The one long-lived conversation, which talks and dispatches."""
