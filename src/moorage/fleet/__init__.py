"""Reading what targets hold, and delivering to them safely."""
