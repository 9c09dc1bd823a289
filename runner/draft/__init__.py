"""Drafting a matrix from what a bug report says about the reporter's machine."""
