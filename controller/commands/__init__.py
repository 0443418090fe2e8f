"""One module a command, each with `add_arguments(parser)` and `main(args)`.

They import what is heavy inside `main`, so that `--help` answers at once.
"""
