"""The training algorithms, and the schedule that they share."""
