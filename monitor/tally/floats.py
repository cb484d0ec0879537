"""Floats as integers. Only basic IEEE operations are used, so every machine gives the same bits."""

import math

import numpy as np

from monitor.tally.arrays import Floats, Ints
from monitor.tally.runs import Runs

EXACT = 52  # the bits in a mantissa
WEIGHT_UNIT = 1e9  # weighted counts are in billionths
MAX_WEIGHT = 1e12

_LIMB = 24  # bits, which leaves an int64 room for 2**39 rows
_DIGIT = 2**_LIMB - 1
_STRIDE = 16  # neighbouring exponents that share a bin
_OVERFLOW = 100  # the bin of terms that are not finite; real ones end at 60
_HALF, _ONE = 0x3FE << 52, 0x3FF << 52


def limbs(whole: Floats) -> Ints:
    """Whole numbers below 2**72 as three rows of digits, which add up without carrying."""
    high = np.floor(whole * 2.0 ** (-2 * _LIMB))
    rest = (whole - high * 2.0 ** (2 * _LIMB)).astype(np.int64)
    return np.stack([rest & _DIGIT, rest >> _LIMB, high.astype(np.int64)])


def from_limbs(n: Ints) -> Floats:
    whole: Floats = n[2] * 2.0 ** (2 * _LIMB) + n[1] * 2.0**_LIMB + n[0]
    return whole


def split(values: Floats) -> tuple[Ints, Ints]:
    """Each value as a bin and limbs, with nothing lost."""
    finite = np.isfinite(values)
    mantissa, exponent = np.frexp(np.where(finite, values, 1.0))
    exponent -= 53
    whole, shift = (mantissa * 2.0**53).astype(np.int64), exponent & (_STRIDE - 1)
    n = np.empty((3, len(values)), np.int64)  # `limbs` of whole << shift, which is too large for an int64
    np.right_shift(whole, 2 * _LIMB - shift, out=n[2])
    np.right_shift(np.left_shift(whole, shift, out=n[0]), _LIMB, out=n[1])
    n[:2] &= _DIGIT
    return np.where(finite, exponent // _STRIDE, _OVERFLOW).astype(np.int64), n


def sums(runs: Runs, bins: Ints, n: Ints) -> tuple[Floats, Floats]:
    """Each group's sum of values that were `split`, and what rounding it has left out.

    Together they hold about 30 digits. The sum is NaN if it is too large, or a value was not finite.
    """
    middle = n[1] + (n[0] >> _LIMB)
    high, low = n[2] + (middle >> _LIMB), (middle & _DIGIT) << _LIMB | n[0] & _DIGIT
    negative = high < 0  # its parts get one sign, so that neither is larger than the whole
    high, low = high + negative, low - negative * 2 ** (2 * _LIMB)
    power = (bins * _STRIDE).astype(np.int32)
    with np.errstate(all="ignore"):  # the bin of what was not finite is beyond every float
        terms, errors = two_sum(np.ldexp(high, power + 2 * _LIMB), np.ldexp(low, power))
        whole, rest, [group] = np.zeros(runs.size), np.zeros(runs.size), runs.lengths.nonzero()
        for place in range(runs.lengths.max(initial=0)):
            cell = runs.edges[group] + place
            whole[group], error = two_sum(whole[group], terms[cell])
            rest[group] += error + errors[cell]
            group = group[runs.lengths[group] > place + 1]
        whole, rest = two_sum(whole, rest)
    return np.where(np.isfinite(rest), whole, np.nan), rest


def two_sum(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """The rounded sum and its exact error (Knuth)."""
    rounded = a + b
    of_b = rounded - a
    return rounded, (a - (rounded - of_b)) + (b - of_b)


def product(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Two floats whose exact sum is the exact product (Dekker, 1971)."""

    def halves(x: Floats) -> tuple[Floats, Floats]:
        stretched = x * (2.0**27 + 1)
        high = stretched - (stretched - x)
        return high, x - high

    (a_high, a_low), (b_high, b_low) = halves(a), halves(b)
    rounded = a * b
    return rounded, a_high * b_high - rounded + a_high * b_low + a_low * b_high + a_low * b_low


def log(x: Floats) -> Floats:
    """The natural logarithm. `np.log` varies with the processor, and a subtracted term must cancel.

    >>> bool(abs(log(np.array([0.3]))[0] - math.log(0.3)) < 1e-15)
    True
    """
    mantissa, exponent = np.frexp(x)
    small = mantissa < 0.7071067811865476
    mantissa = np.where(small, 2 * mantissa, mantissa)
    z = (mantissa - 1) / (mantissa + 1)
    square, series = z * z, np.zeros_like(z)
    for odd in range(21, 0, -2):
        series *= square
        series += 1 / odd
    result: Floats = (exponent - small) * 0.6931471805599453 + 2 * z * series
    return result


def exp2(x: Floats) -> Floats:
    """Two to the power of x, built like `log`, and exact for whole numbers.

    >>> exp2(np.array([3.0, 0.5])).round(12).tolist()
    [8.0, 1.414213562373]
    """
    whole = np.rint(x)
    rest, series = (x - whole) * 0.6931471805599453, np.ones_like(x)
    for term in range(14, 0, -1):
        series = 1 + series * rest / term
    return np.ldexp(series, whole.astype(np.int32))


def to_bins(values: Floats, bits: int) -> Ints:
    """Ordered bins that keep `bits` of each mantissa, measured from the nearer of 0 and 1."""
    shift = EXACT - bits
    size = np.abs(values).view(np.int64) >> shift
    bins = np.where(values < 0, -1 - size, size)
    if bits == EXACT:
        return bins
    top = 2 * (_HALF >> shift)
    bins = np.where(values > 0.5, top - (np.abs(1 - values).view(np.int64) >> shift), bins)
    return np.where(values > 1, top + 1 + size - (_ONE >> shift), bins)


def from_bins(bins: Ints, bits: int) -> Floats:
    """The lowest value in each bin, so that a threshold there takes in the whole bin."""
    shift = EXACT - bits
    last = (1 << shift) - 1
    values = np.where(bins < 0, -((-1 - bins) << shift | last).view(float), (bins << shift).view(float))
    if bits == EXACT:
        return values
    half = _HALF >> shift
    upper, beyond = (bins > half) & (bins <= 2 * half), bins > 2 * half
    distance = ((2 * half - bins[upper]) << shift | last).view(float)
    values[upper] = 1 - np.floor(distance * 2.0**53) / 2.0**53
    if beyond.any():
        size = ((bins[beyond] - 2 * half - 1 + (_ONE >> shift)) << shift).view(float)
        values[beyond] = np.maximum(size, math.nextafter(1, 2))
    return values
