"""A fitted pipeline outside Polars: as Python for one row, as SQL, and as ONNX.

`program` turns the graph into `terms`, which are a few operations on four kinds of value, and
`meanings` says which terms each Polars node stands for. A target is a table of the operations
that it has; `rewrites` makes the others out of those. Nothing here knows any transform.
"""
