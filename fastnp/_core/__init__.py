"""What every subject shares: input, results, intervals, progress and plots."""
