"""Kernels, their sums over one-dimensional data, and the choice of a bandwidth."""
