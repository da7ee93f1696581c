"""Incidents. Each cause is one incident, however much it holds up."""
