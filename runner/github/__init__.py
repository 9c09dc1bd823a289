"""Issue comments, and the steps of the workflow."""
