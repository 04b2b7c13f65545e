"""The Mean Variance index: how far a feature's distribution differs between the classes."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys.base.kernels import kernel

_FIRST_POLE = np.pi**2 / 2
_STEP = 0.05


@dataclass(frozen=True)
class MeanVariance:
    index: float
    """The mean over rows x of the sum over classes r of p_r * (F_r(x) - F(x)) ** 2."""
    statistic: float
    """The index times the number of rows."""
    p_value: float
    """From the limit law, which assumes independent rows and a feature without ties."""


def mean_variance(values: np.ndarray, labels: np.ndarray) -> MeanVariance:
    """Test one column against class labels. NaN is one tied value below all others."""
    if len(values) != len(labels):
        raise ValueError(f"{len(values)} values do not match {len(labels)} labels")
    classes = pa.array(labels).dictionary_encode(null_encoding="encode")
    class_count = len(classes.dictionary)
    if class_count < 2:
        return MeanVariance(0.0, 0.0, 1.0)
    # With the class in a key's low bits, a plain sort does the work of a far slower argsort.
    keys = _ranks(np.asarray(values)).astype(np.uint64)
    keys <<= 32
    keys |= classes.indices.to_numpy().view(np.uint32)
    keys.sort()
    statistic = _statistic(keys, class_count)
    return MeanVariance(statistic / len(keys), statistic, limit_tail(statistic, class_count))


def limit_tail(statistic: float, class_count: int) -> float:
    """The chance that the sum over j of chi2(class_count - 1) / (pi * j) ** 2 is larger.

    This inverts the moment generating function along a ray from its saddle point. The integrand
    hardly oscillates there, so even a tiny tail keeps its relative accuracy.
    """
    freedom = class_count - 1
    if statistic < 1e-3:  # The lower tail is below 1e-50.
        return 1.0

    def log_integrand(s: np.ndarray) -> np.ndarray:
        z = np.sqrt(2 * s)
        log_sine = np.log(0.5j) - 1j * z + np.log(-np.expm1(2j * z))  # With no jump of branch.
        return freedom / 2 * (np.log(z) - log_sine) - s * statistic - np.log(s)

    is_low = statistic < freedom / 6
    grid = np.exp(np.arange(-12, 20, _STEP))
    starts = (-grid if is_low else _FIRST_POLE * grid / (1 + grid)) + 0j
    saddle = starts[log_integrand(starts).real.argmin()]
    ray = np.exp(np.arange(-36, 24, _STEP) + 1.2j)
    integral = (np.exp(log_integrand(saddle + ray)) * ray).sum().imag * _STEP / np.pi
    # Starting left of the pole at 0 leaves out its residue, which is 1.
    return float(np.clip(integral + is_low, 0, 1))


def _ranks(values: np.ndarray) -> np.ndarray:
    """Unsigned 32-bit numbers in the order of the values, with 0 for NaN."""
    if values.dtype == np.float32:
        return _float_ranks(values + np.float32(0))  # The sum turns -0.0 into 0.0.
    return np.where(np.isnan(values), 0, np.unique(values, return_inverse=True)[1] + 1)


@kernel
def _float_ranks(values: np.ndarray) -> np.ndarray:
    bits, ranks = values.view(np.uint32), np.empty(len(values), np.uint32)
    for row in range(len(values)):
        rank = bits[row] ^ (0xFFFFFFFF if bits[row] >> 31 else 0x80000000)
        ranks[row] = 0 if np.isnan(values[row]) else rank
    return ranks


@kernel
def _statistic(keys: np.ndarray, class_count: int) -> float:
    rows, halves = len(keys), np.uint64(32)
    sizes, passed = np.zeros(class_count, np.int64), np.zeros(class_count, np.int64)
    for key in keys:
        sizes[np.uint32(key)] += 1
    # After m rows, `spread` is sum(passed ** 2 / sizes) - m ** 2 / rows, which is
    # rows * sum(p_r * (F_r - F) ** 2). It counts once for each row of a run of ties.
    total, spread, tied = 0.0, 0.0, 0
    for row in range(rows - 1):  # After the last row it is 0.
        label = np.uint32(keys[row])
        spread += (2 * passed[label] + 1) / sizes[label] - (2 * row + 1) / rows
        passed[label] += 1
        tied += 1
        ended = tied * (keys[row] >> halves != keys[row + 1] >> halves)
        total += ended * spread
        tied -= ended
    return max(total / rows, 0.0)
