"""Subjects that send no alerts until a time."""
