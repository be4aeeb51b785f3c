"""A fitted pipeline's state, its queries and its inverses."""
