"""Where data is kept: the views in Redis, and the events and history in a SQL database."""
