"""One measurement over a grid of parameter values."""
