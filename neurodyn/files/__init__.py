"""Read the files that people save their data in."""
