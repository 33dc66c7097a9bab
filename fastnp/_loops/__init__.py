"""Compiled loops, one file a job: arrays in, arrays out. The only importer of Numba."""
