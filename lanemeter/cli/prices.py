"""prices check and prices show."""
