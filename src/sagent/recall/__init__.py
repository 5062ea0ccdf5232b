"""The window is a cache. This is what lies behind it: every id can be opened, and every text searched."""
