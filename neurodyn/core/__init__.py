"""Systems, input signals, and single trajectories."""
