"""Federations that one person runs alone: in this process, on Flower's runtime, or as a trial deployment."""
