"""What the page asks, to find the cause of trouble and whose it is."""
