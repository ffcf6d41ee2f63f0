"""Where runs end. Every analysis asks `fates`."""
