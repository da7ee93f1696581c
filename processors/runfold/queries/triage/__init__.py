"""The queries that the web page uses to find the cause of trouble and its owner."""
