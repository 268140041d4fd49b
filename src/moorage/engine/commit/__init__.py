"""Turns the working state into the plan's placements, usage and warnings."""
