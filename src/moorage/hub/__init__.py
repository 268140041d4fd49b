"""The controller: the engine and the delivery loop, always on, with a hub cluster as their input.

Start at `term.py`.
"""
