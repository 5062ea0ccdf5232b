"""The things that sagent keeps, as plain data."""
