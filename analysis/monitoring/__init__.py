"""Scores as a monitor: what it catches at a chosen rate of false alarms."""
