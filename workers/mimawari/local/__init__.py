"""Real Kafka, Triton and PostgreSQL on this machine, on loopback, for the demo and the tests."""
