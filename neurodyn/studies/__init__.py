"""Sweeps and tolerance: the same analysis over many values, stored as it goes."""
