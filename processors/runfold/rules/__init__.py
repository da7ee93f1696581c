"""The rules. Pure: no Kafka, Redis or web code, and the clock is an argument."""
