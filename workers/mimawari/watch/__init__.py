"""Flame watch: what a thread is doing, from signals that hold no text."""
