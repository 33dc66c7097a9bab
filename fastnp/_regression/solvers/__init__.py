"""Solvers for least squares, and the sampler of the quantile posterior."""
