"""Reads files, dumps and API answers into the model."""
