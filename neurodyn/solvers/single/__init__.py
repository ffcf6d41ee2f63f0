"""One trajectory of a flow, by SciPy."""
