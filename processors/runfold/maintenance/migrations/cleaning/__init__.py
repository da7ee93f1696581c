"""Takes out of what a former format stored the secrets that today's rules would never have let in."""
