"""Who goes first when quota or room is short: FleetQuotas, queues of gangs, and preemption."""
