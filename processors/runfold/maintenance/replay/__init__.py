"""Replaying a source into a generation. A refill, a rebuild and an upgrade differ only in which source and generation.

| Operation | Source                              | Generation                             |
| --------- | ----------------------------------- | -------------------------------------- |
| Refill    | The archive                         | The live one                           |
| Rebuild   | The archive, then the events topic  | A new one, which then becomes live     |
| Upgrade   | The facts of an older format        | A new one, which then becomes live     |
"""
