"""Counting into bins."""
