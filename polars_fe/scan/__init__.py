"""Reading data: sources, batches, threads, samples and checksums."""
