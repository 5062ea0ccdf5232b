"""A one-minute tour: the real daemon, worktrees, sandbox and checks, with only the model scripted."""
