"""What runs on a host itself: finding Pythons, building environments, running jobs.

The local back end calls this package in process; the ssh and Slurm back ends ship it as a zip. So it
uses the standard library only, runs on Python 3.7, imports its own modules relatively, and takes and
returns nothing but JSON values.
"""
