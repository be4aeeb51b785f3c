"""The sizes beyond which a job is refused, and the memory that a scan may hold.

They are read at each use, so a program may assign to them.
"""

# Columns that one transform may write.
OUTPUT_COLUMNS = 20_000
# Rows of one table of counts: categories, times groups, folds or classes where they apply.
DISTINCT_VALUES = 10_000_000
# Cells of one dense table: categories by folds by classes, or folds by columns by columns.
TABLE_CELLS = 60_000_000
# Classes of a target.
CLASSES = 1_000
# Subsets that `keep_exhaustive` may try.
SUBSETS = 1_000_000
# Size and JSON depth of a saved pipeline.
FILE_BYTES = 1 << 30
FILE_NESTING = 300
# Transforms nested in one another.
TRANSFORM_NESTING = 50
# Numbers that one scan may hold for exact quantiles, over all columns, and at least for each.
HELD_VALUES = 16_000_000
HELD_VALUES_PER_COLUMN = 8_192
# Cells in one batch of a scan.
BATCH_CELLS = 4_000_000
