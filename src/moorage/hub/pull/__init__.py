"""The hub's side of members that pull."""
