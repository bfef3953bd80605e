"""Readers of providers' saved reports. They read only the columns they need, and never an API key."""
