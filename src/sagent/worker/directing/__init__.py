"""What is done to tasks: the queue, and each act of a person or the Router."""
