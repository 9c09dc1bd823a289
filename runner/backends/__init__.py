"""Places where cells run, behind the protocol in `base`."""
