"""Price stored or raw events again, show what changes, and write it."""
