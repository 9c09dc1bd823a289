"""Runs cells as Slurm jobs."""
