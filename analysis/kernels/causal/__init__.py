"""The statistics of interventions: paired moves, and their controls."""
