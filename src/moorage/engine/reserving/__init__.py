"""Reservations: one more demand on the ledger, with a time to it."""
