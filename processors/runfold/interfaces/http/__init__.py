"""The HTTP API, and the page that reads it."""
