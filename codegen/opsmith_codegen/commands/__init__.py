"""One module for each subcommand, with `run(arguments)`, which gives the exit status.

`entries` is what they share.
"""
