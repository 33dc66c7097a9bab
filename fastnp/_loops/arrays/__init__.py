"""Passes over plain arrays: extremes, spread, sorting and searching."""
