"""Moorage's own kinds, one module each, and `inputs`, which gathers all that a plan is made from."""
