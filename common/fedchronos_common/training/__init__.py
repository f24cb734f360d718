"""Training adapters: a site's dataset, the one training loop, and building a prior."""
