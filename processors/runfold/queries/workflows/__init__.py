"""A job's runs with their tasks."""
