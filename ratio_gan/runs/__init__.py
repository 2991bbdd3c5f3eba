"""Whole runs: their settings, training and loading."""
