"""Rehearsals on real local services."""
