"""The rules that say which objects go along with a workload. To add one, start at `references.py`."""
