"""The four fits on a basis, and their results."""
