"""The decision: a pure function of the objects and the time. No I/O, no clock."""
