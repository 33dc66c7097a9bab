"""Loops that find groups of rows, and pass over them."""
