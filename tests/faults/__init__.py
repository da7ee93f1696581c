"""The fault harness that `scripts/faults` runs. docs/guarantees.md says what it checks."""
