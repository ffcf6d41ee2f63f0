"""Branches of equilibria: their curve, the search for them, and the proof that none is missing."""
