"""Benchmarks of rq-prio, alone and beside other queues. Start with `python -m bench --help`."""
