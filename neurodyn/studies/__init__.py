"""Sweeps, bifurcations and tolerance: the same analysis over many values."""
