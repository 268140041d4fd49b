"""Compares what clusters hold with a decision, and works out the writes that are safe now.

No I/O. Deletions are decided in `pruning.py`.
"""
