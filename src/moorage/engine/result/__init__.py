"""What a plan says, as immutable values keyed by name."""
