"""Bringing past names in line with new `[[same]]` rules, and saying beforehand what that would do."""
