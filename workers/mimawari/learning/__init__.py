"""Training a bundle. Needs the `train` extra."""
