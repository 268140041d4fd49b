"""Reads the load of shards."""
