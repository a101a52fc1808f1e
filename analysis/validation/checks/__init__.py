"""The checks of the audit: each runs one analysis on draws whose truth is known."""
