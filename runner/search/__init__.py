"""Strategies that choose the next cells to run."""
