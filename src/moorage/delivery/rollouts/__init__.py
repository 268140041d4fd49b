"""Staged rollouts: which revision each cluster gets, and when the next clusters may have a new one.

Start at `tracker.py`. The gates between waves are in `gates.py`.
"""
