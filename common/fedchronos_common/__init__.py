"""All that the server, the sites and the app share. It imports no Flower."""
