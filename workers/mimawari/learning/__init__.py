"""Training and measuring a bundle. Needs the `train` extra."""
