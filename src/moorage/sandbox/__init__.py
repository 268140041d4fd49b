"""Real control planes on loopback, with simulated nodes."""
