"""The "max" half of the game alone: a density-ratio estimator for tables."""
