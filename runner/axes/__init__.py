"""The kinds of axis, their values, and the cells that they span."""
