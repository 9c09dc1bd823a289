"""Git repositories: reading one without changing it, its history, and a commit's files for a build."""
