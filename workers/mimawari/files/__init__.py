"""Files of events or comments, as people save them, and decisions as people read them."""
