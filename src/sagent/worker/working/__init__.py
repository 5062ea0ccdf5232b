"""The Worker: its role in the loop, its tools and its Watchdog; or an outside agent in its place."""
