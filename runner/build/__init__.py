"""Turns a recipe into build steps, and renders those as a Dockerfile or a script."""
