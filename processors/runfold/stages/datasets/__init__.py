"""The fourth stage: what each dataset holds, and whether it is stale, late or failing its tests."""
