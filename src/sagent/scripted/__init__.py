"""A model endpoint on loopback that answers from a script, for tests, benchmarks and the demo.

It is as strict as the strictest provider, and can play the quirks of each.
"""
