"""Questions that are put to a finished plan, on trial: what a loss would do, and how much more fits."""
