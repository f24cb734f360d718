"""Hourly building loads, as a model sees and forecasts them."""
