"""How things are named and encoded in Redis. Nothing here does I/O with it."""
