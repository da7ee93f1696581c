"""The running parts: taking events in, the worker, answering queries, status and maintenance."""
