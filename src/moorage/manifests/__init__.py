"""A plan as the objects that each cluster should hold."""
