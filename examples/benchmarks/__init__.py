"""Measurements of speed, in run.py, and of how often the right law is found, in recovery/."""
