"""`mimawari serve`: the patrol console and the HTTP API."""
