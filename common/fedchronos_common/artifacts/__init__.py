"""What is stored, and must open in every later release: adapters, priors, runs and kits."""
