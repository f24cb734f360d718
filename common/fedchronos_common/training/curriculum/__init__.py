"""Contrastive curriculum learning: rank windows by difficulty, and train on the easy ones first."""
