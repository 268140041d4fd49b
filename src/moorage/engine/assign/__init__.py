"""Chooses each replica's cluster or shard. Start at `modes.py`; the rule itself is `division/steps.py`."""
