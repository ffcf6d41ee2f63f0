"""Analyses of systems with real states: flows and maps."""
