"""Code that runs on other hosts and inside environments: the standard library only."""
