"""All I/O with member clusters, shards, calendars and rendered folders."""
