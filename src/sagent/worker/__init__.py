"""A task's life: dispatch, the queue, the Worker and its tools, proof, merge and release."""
