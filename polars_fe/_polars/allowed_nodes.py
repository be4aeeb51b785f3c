"""The nodes of Polars' expression trees that a file may hold.

Polars unpickles a callback, and opens a plugin's library, as it reads an expression. So a node
with any content must be listed here. A node that is only a name, like "Abs", can carry nothing.
"""

_EXPRESSIONS = """
    Agg Alias BinaryExpr Cast Column Eval Explode Field Filter Function Gather KeepName Literal
    Over RenameAlias Slice Sort SortBy StructEval Ternary Cumulative
    Prefix Suffix
"""
_LITERALS_AND_TYPES = """
    Dyn Scalar Series Range Int Float Str Null Boolean String Binary Date Time Datetime Duration
    Decimal Categorical Enum List Array Struct Unknown OfExpr InnerDataType StructWithFields
    Int8 Int16 Int32 Int64 Int128 UInt8 UInt16 UInt32 UInt64 UInt128 Float16 Float32 Float64
"""
# They occur inside `list.eval` and `list.agg`.
_AGGREGATES = """
    Count First FirstNonNull Implode Item Last LastNonNull Max Mean Median Min NUnique Quantile Std
    Sum Var ArgMax ArgMin ArgSort CumCount CumMax CumMin CumProd CumSum Diff Mode Rank Unique
    Skew Kurtosis Entropy TopK TopKBy Any All ValueCounts FillNullWithStrategy Forward Backward
    GatherEvery Interpolate IsEmpty IsSorted SearchSorted ConcatVertical
"""
_FUNCTIONS = """
    ArrayExpr BinaryExpr Bitwise Business ListExpr StringExpr StructExpr TemporalExpr Pow
    Trigonometry Bin Intervals Breaks Clip Cut Hash IsBetween IsClose IsIn MeanHorizontal
    SumHorizontal Reinterpret Replace ReplaceStrict Round RoundSF Truncate IntRange IntRanges
    DateRanges DatetimeRanges TimeRanges LinearSpaces Append ConcatExpr XLogY
"""
_TEXT_AND_BYTES = """
    Base64Decode ConcatHorizontal Contains ContainsAny Extract ExtractGroups ExtractMany Find
    FindMany Format CountMatches HexDecode JsonDecode Normalize PadEnd PadStart ReplaceMany Split
    SplitExact SplitN SplitRegex Strptime ToDecimal ToInteger Size Get StartsWith EndsWith To
"""
_TIMES = """
    AddBusinessDay BusinessDayCount IsBusinessDay CastTimeUnit Combine ConvertTimeZone
    DatetimeFunction ReplaceTimeZone TimeStamp ToString TotalDays TotalHours TotalMinutes
    TotalSeconds TotalMilliseconds TotalMicroseconds TotalNanoseconds WithTimeUnit
"""
_LISTS_AND_STRUCTS = """
    Join SetOperation ToArray ToStruct FieldByName RenameFields Drop PrefixFields SuffixFields
"""
NODES = frozenset(
    (
        _EXPRESSIONS + _LITERALS_AND_TYPES + _AGGREGATES + _FUNCTIONS + _TEXT_AND_BYTES + _TIMES
        + _LISTS_AND_STRUCTS
    ).split()
)  # fmt: skip
