"""Reservations: capacity that is held in the ledger for work that has not arrived."""
