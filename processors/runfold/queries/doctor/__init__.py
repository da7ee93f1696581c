"""Finding names that should be joined or retired, and producers that should be fixed."""
