"""The programs that bench/peers.py measures beside sagent, and how it measures them."""
