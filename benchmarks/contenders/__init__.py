"""The programs that are timed, each run as a process of its own."""
