"""Real servers and faults for the tests, the fault run and the benchmarks."""
