"""The version of repromatrix."""

__version__ = "0.1.0"
