"""`mimawari serve`: the patrol console."""
