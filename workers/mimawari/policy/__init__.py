"""Pure functions from a comment, its scores and a site's settings to a decision. No I/O."""
