"""Datasets: their names and aliases, schemas and assertions."""
