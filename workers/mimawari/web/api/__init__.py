"""The HTTP API for sites: our own, and those of Perspective and OpenAI."""
