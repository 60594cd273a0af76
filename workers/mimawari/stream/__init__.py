"""The moderation worker: Kafka in, Kafka out, with the database between."""
