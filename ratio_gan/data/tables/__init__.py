"""Readers of tables: files and data frames."""
