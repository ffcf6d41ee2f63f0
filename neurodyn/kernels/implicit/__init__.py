"""Kernels for equations with algebraic unknowns."""
