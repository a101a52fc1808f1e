"""Probes that are fitted to tokens, or applied to them, and scored by row."""
