"""The squared loss and the check loss of a model, summed over a sample."""
