"""Kernels for threshold automata, on whole numbers and bits."""
