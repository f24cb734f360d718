"""Public prices, fetched only when a user asks for them."""
