"""Files as people have them, read into daily prices of markets or hourly loads of buildings."""

from fedchronos.reading.options import ReadOptions
from fedchronos.reading.reader import Reading, read_prices, read_series
from fedchronos.reading.selection import select

__all__ = ["ReadOptions", "Reading", "read_prices", "read_series", "select"]
