"""Price files, read into one price for each series and day."""
