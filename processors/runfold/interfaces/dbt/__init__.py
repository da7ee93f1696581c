"""What dbt knows of its sources and sends in no event, read from the files in its `target` folder."""
