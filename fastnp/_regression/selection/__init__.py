"""Choosing the strengths of penalties: one search, and the criteria of each loss."""
