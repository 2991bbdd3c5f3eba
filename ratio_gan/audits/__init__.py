"""Ratios put to a generator: a critic, audits, refined sampling and the online readings."""
