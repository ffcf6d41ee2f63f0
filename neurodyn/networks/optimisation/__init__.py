"""Optimisation problems as the energies of networks."""
