"""One always-on colleague for a developer."""

__version__ = "0.3.0"
