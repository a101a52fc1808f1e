"""Simulated worlds with a known truth, and the audit of every interval and test on them."""
