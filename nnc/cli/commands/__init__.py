"""A module for each command. The function's docstring and parameters are its help."""
