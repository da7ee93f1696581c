"""What every feature is built from. It knows none of them, does no I/O, and is told the time."""
