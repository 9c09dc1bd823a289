"""Results gathered by hand: their formats, their columns, and the words that people use in them."""
