"""Quantile regression: the programme's fit, its uncertainty, and the Laplace posterior."""
