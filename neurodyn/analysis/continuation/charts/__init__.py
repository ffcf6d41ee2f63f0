"""The plane of two parameters."""
