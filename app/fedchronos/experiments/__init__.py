"""The two papers' studies, on data that one person holds."""
