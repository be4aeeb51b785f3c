"""Computing the nodes that read earlier rows, as native Polars queries."""
