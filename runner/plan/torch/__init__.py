"""Finds the build of torch that a cell asks for."""
