"""What-if questions about a finished plan: `drill` and `fit`."""
