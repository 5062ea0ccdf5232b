"""A task's files: making its worktree, saving them, and giving the worktree back."""
