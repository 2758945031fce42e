"""Data generators, processes and reference implementations that tests and benchmarks share."""
