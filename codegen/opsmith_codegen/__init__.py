"""The generator: YAML specs to a checked model, and from that to a package, tests and docs."""
