"""Other schedulers' policies into Moorage's."""
