"""Holds each namespace of a hub to its Grants."""
