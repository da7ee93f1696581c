"""Owners and tags, and the policies that select by them."""
