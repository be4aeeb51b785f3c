"""Comparing numbers so that rounding decides nothing."""

from __future__ import annotations

import numpy as np

from polars_fe.numerics import Array

# Numbers that agree in this many bits are tied.
_TIED_BITS = 36


def rounded(values: Array, bits: int = _TIED_BITS) -> Array:
    """The values without their last bits, so that those equal up to rounding compare equal."""
    fractions, exponents = np.frexp(values)
    result: Array = np.ldexp(np.rint(np.ldexp(fractions, bits)), exponents - bits)
    return result


def reaches(values: Array, least: float) -> Array:
    """Ten weights of 0.1 reach 1."""
    return rounded(values) >= rounded(np.array(float(least)))
