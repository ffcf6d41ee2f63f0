"""Reading and writing SPICE netlists."""
