"""Functions on arrays, independent of the domain."""
