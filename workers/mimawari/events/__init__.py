"""The contract: what sites send, what they get back, and how bytes become either. No I/O."""
