"""Planning the scans of a fit, and everything that a fitted pipeline does."""
