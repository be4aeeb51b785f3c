"""What can be learned from data, as summaries of batches that merge."""
