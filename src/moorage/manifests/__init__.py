"""Renders a decision as Kubernetes objects: each target's copies, placeholders and Placements."""
