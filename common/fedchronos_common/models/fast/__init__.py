"""Our own layers for the published models. Tests hold them to the library path."""
