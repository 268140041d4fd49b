"""What follows from the inputs alone: each object's policy, overrides, followers and release."""
