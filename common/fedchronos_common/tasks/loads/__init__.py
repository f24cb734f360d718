"""Hourly building loads: in kWh as they are, beside their usual week."""
