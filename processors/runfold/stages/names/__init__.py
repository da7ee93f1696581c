"""The first stage: what events say about each job and dataset name, and which names mean the same thing."""
