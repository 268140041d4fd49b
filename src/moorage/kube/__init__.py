"""Talking to a Kubernetes API server. Knows nothing of Moorage."""
