"""What watches for free: schedules, file watches, and monitors of the messages that nobody addressed to the agent."""
