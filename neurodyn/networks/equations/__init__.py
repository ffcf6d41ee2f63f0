"""Models that are written as equations."""
