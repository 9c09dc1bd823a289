"""Matrix, hosts and observation files, read into the model with line numbers for errors."""
