"""Bytes in, model out."""
