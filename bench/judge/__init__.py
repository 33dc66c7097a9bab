"""Scores of the default settings: how near they come to the truth, and how often they cover it."""
