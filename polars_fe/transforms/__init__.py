"""The transforms, one family to a file."""
