"""What a pipeline learned and did, as tables, text and HTML."""
