"""Each dataset's distinct schemas, and the changes between them."""
