"""The study of contrastive curriculum learning, on building loads that one person holds."""
