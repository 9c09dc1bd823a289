"""The client for package indexes, and the settings that say where they are."""
