"""Runs a plan, phase by phase, in full or for a few changed workloads."""
