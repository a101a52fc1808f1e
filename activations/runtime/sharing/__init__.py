"""Compute the prefixes that prompts share only once."""
