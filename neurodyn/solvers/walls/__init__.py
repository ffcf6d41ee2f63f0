"""Planes that no run crosses, such as x = 1 for a share, and runs that come very close to them."""
