"""The steps that commands share, without flags or printing: read, observe, plan and compare."""
