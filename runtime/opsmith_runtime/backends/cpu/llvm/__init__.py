"""From Python code that describes a function to machine code: emit, compile, cache, link."""
