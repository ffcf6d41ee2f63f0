"""Branches of equilibria along a parameter, and their bifurcations."""
