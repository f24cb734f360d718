"""The two ways to simulate a federation."""
