"""A thin mailbox that holds messages while the daemon is away, and what its two ends say to it. It is not trusted."""
