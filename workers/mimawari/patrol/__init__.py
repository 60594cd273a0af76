"""The work of the patrol and its leads, on the database. `web` shows it."""
