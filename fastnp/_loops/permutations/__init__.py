"""Loops of permutation tests. A relabelling is a mask, with one bit for each unit."""
