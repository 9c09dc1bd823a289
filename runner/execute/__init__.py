"""Running cells: choosing hosts and GPUs, building, checking labels, retrying and cancelling."""
