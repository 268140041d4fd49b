"""Reads member clusters: their nodes, their pods, and the fleet's copies."""
