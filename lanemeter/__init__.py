"""Says what every LLM call cost."""
