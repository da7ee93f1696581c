"""The public models: what HTTP, `--json` and the client return."""
