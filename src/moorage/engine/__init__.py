"""The scheduler: a pure function from objects and a time to a `Decision`. Start at `cycle/planner.py`."""
