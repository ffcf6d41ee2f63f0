"""Each job beside its peer in one run. Start it with `make bench`."""
