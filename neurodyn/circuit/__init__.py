"""Netlists, nodal analysis, and circuits built from networks."""
