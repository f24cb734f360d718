"""Daily wholesale prices: in logs, relative to the last one, with each crop's season."""
