"""Backtests: forecasts from past origins, scored and plotted against what followed."""
