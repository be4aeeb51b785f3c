"""Looking at data, outside any pipeline."""
