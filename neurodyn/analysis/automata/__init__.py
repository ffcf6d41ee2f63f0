"""Attractors and runs of threshold automata."""
