"""The database: the one source of decisions, on SQLite or PostgreSQL."""
