"""From a matrix to cells, recipes and Dockerfiles."""
