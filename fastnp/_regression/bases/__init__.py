"""Bases: what the user names, and the functions that each becomes once it is placed on data."""
