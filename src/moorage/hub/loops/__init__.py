"""The loops that run beside scheduling: cluster health, deletion costs, shards and calendars."""
