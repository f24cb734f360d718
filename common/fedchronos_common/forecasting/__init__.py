"""One forecaster for every task: replay past forecasts, calibrate on their errors, and forecast."""
