"""From lanes to money."""
