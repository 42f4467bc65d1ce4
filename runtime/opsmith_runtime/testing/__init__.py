"""What generated tests run: the checks that every op must pass on every backend and dtype."""
