"""Fits on a basis for many groups at once, in compiled passes."""
