"""A server on a real machine: its processes, and the operator's work on runs."""
