"""The process: its lock, its wiring, its socket and the handlers behind that."""
