"""Journals: the steps that each attempt of a durable workflow took."""
