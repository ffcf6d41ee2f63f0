"""Solvers for equations with algebraic unknowns, as circuits of real devices have."""
