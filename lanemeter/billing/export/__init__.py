"""Write calls and costs to files for other tools."""
