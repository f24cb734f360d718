"""The operator's folder: the server's kit, the authority, and a kit for each site."""
