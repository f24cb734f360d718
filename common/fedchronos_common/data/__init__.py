"""Tables of series: their schema, and how they are read, laid out and written."""
