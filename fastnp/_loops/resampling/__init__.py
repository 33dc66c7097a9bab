"""Random draws, and statistics of resamples."""
