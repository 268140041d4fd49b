"""Writes files safely, and reads and writes rendered folders."""
