"""Filter, score and remove plugins."""
