"""Workloads: objects that run pods or take slots, read through their WorkloadKind."""
