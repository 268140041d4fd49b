"""Converts other schedulers' policies into Moorage's, for `moorage import`."""
