"""Turns the output of one run or one build into an outcome and a signature. Pure."""
