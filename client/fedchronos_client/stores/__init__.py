"""What a deployed site keeps: the files that it has imported, and the adapters that it has received."""
