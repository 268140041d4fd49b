"""The kinds and their parts, as frozen values in integer units."""
