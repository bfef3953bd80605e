"""The event, the call and the configuration."""
