"""The working state of one plan. Nothing outside the engine touches it."""
