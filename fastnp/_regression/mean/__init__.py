"""Penalised least squares on a basis, and its Gaussian posterior."""
