"""Runs cells in virtual environments, on this machine or over ssh."""
