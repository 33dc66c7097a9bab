"""Automatic quantile curves: a location-scale pilot, and each curve's departure from it."""
