"""Reads what the instruments of `diagnose` recorded, and compares the two cells."""
