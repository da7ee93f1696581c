"""The cold tier: records that have left Redis for the archive's database, with their index entries.

A record is in one tier at a time. Redis names the version of the cold tier that goes with it, so both are read as one
instant, and a move that Redis never heard of, or has forgotten, did not happen. Like Redis, this knows no feature.
"""
