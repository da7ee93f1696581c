"""Kafka: clients, topics, the worker and the relay."""
