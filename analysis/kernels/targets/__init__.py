"""Scores and permutations of targets that are numbers, or have more than two classes."""
