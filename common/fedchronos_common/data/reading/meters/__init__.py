"""Meter files, read into one row of energy per building and reported hour."""
