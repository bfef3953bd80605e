"""The web server: the collector and the dashboard."""
