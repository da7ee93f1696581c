"""The ways in and out for people and programs."""
