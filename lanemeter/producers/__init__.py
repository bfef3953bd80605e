"""Trim raw usage and send it on. Nothing here normalises or prices."""
