"""The building blocks of every feature. The engine knows no feature, does no I/O, and never reads the clock."""
