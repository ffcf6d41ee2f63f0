"""The laws of semiconductor devices and switches, each written once, for numbers and for sums."""
