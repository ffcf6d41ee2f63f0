"""One file for each kind of set that a run can end on, with the evidence that confirms it."""
