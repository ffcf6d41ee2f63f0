"""Branches of periodic orbits, of flows and of maps."""
