"""Run a reproducer across environments and learn what the failure tracks."""
