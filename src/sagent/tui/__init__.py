"""What people look at. It reaches the daemon only through `sagent.client`."""
