"""A task's worktree and the sandbox round it. All git, and every process of a task, starts in this package."""
