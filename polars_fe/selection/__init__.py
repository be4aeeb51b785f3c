"""Scores, and the steps that choose features by them."""
