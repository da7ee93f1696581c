"""Removing the secrets that a former format stored and that today's rules would have hidden."""
