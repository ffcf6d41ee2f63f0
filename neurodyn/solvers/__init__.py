"""Numerical methods, which know systems and nothing of what is asked about them."""
