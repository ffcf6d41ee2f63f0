"""The kinds of system, with their bounds, scales and starts."""
