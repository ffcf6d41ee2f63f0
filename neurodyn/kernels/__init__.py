"""Numba loops. They fill the arrays they are given, and neither validate nor do I/O."""
