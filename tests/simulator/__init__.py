"""A seeded warehouse that knows what each table truly holds, to test the flags against that and not against the rules.

Only `audit` touches Runfold. `python -m tests.simulator --help` runs more seeds.
"""
