"""Permutation tests, on the inputs, statistics, generator and executors of the bootstrap."""
