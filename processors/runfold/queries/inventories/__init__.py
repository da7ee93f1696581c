"""Lists of records that workflows capture."""
