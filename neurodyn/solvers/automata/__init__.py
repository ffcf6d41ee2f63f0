"""Stepping automata: single runs, tables of successors, and the chain of random update."""
