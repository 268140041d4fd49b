"""Built-in kinds whose operators follow rules that a WorkloadKind cannot state."""
