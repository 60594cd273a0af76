"""The sites of Mimawari's own made-up comments. Their decisions are on the topic, and consumers skip them."""

PROBE_SITE = "(probe)"
LOAD_SITE = "(load)"
RESERVED_SITES = frozenset({PROBE_SITE, LOAD_SITE})
