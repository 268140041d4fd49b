"""The kinds that users write and that clusters report, as immutable values. Nothing here does I/O."""
