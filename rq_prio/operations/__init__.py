"""Each operation once, as a coroutine that either driver can run."""
