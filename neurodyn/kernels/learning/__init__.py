"""Kernels that train one pattern at a time."""
