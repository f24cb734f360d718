"""Whole-run differential privacy: the accounting, the noisy release, and the masks that hide it in a sum."""
