"""From a network to a circuit that can be built."""
