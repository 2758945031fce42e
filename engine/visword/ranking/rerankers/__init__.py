"""The re-rankers. Each takes a query and its n candidates as `Batch`es, and returns n similarities of at most 1."""
