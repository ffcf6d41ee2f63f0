"""Associative memories: recording, recall and capacity."""
