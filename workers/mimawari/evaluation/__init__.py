"""Labelled comments, and how well a bundle does on them."""
