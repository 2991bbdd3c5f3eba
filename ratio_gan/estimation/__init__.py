"""The "max" half of the game alone: a density-ratio estimator, and what it can do for a generator."""
