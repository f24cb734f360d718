"""The command line. Each command is a module with ``add_arguments(parser)`` and ``run(args)``.

They import heavy libraries inside ``run``, so that ``--help`` stays instant.
"""
