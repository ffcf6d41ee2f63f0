"""Tables of cells and labelled numbers, and the rules that turn them into weights."""
