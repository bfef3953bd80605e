"""Dialects, pricing, the Faust worker and replay."""
