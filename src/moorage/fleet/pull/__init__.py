"""Members that pull: their agent, and what passes between it and the hub."""
