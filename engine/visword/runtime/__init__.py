"""Configuration, files, processes, threads and serialization, independent of the domain."""
