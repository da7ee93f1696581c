"""Turning payloads into views: merge a batch, commit it, and derive whatever the commit made dirty."""
