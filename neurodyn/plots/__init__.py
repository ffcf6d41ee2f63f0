"""Matplotlib views of results. Every drawing function takes axes and returns them."""
