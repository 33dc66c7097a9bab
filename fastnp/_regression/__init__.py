"""Regression: kernel, least squares, quantile and Bayesian, with bases and penalties."""
