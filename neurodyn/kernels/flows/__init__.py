"""Kernels that step many trajectories of a flow or map at once."""
