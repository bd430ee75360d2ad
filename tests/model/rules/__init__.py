"""The rules of the queue in plain Python: lists and scans, with times in milliseconds.

`lifecycle` says what becomes of keys and leases, `settings` what is in force where, `limits` what is used and what
fits, and `choice` which item a pop may give. Nothing here talks to Redis.
"""
