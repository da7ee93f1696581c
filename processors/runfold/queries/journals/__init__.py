"""Replay journals of durable workflows."""
