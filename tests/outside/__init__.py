"""Stand-ins for outside services, which speak their protocols on a loopback port."""
