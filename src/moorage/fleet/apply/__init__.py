"""Writes to member clusters. Start at `delivery_loop.py`."""
