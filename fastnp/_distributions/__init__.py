"""Distributions: the ECDF, histograms, kernel densities, and their comparison."""
