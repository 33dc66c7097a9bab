"""Covariances and bands."""
