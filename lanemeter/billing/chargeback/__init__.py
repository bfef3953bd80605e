"""Charge teams for a month, and keep what was issued."""
