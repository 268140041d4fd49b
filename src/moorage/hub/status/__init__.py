"""Works out and writes statuses and events, and reads them back for `moorage status`."""
