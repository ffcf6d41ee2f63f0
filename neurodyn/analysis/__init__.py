"""What a system does: its runs, attractors, basins and bifurcations."""
