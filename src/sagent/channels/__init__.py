"""The transports of the channels: receive from a cursor, and send. All that they have in common is in `intake`."""
