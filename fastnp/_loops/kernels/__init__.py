"""Sums of smoothing kernels."""
