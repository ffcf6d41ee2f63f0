"""The yield of a circuit whose parts vary, by Monte Carlo."""
