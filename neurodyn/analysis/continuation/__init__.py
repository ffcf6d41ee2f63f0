"""Branches of equilibria and cycles along a parameter, and their bifurcations."""
