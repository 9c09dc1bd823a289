"""Cells as Slurm jobs, under Apptainer or in virtual environments."""

from runner.backends.slurm.backend import SlurmBackend

__all__ = ["SlurmBackend"]
