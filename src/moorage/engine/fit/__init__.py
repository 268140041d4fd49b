"""Node fit: how many more pods each target holds, counted node by node in one ledger."""
