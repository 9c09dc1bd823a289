"""Running cells: placement on cards, retries, cancellation and the run store."""
