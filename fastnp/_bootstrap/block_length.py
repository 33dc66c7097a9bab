"""Politis and White's (2004) block length, as corrected by Patton, Politis and White (2009)."""

from __future__ import annotations

import math

import numpy as np
import scipy

from fastnp._bootstrap.scaling import scaled
from fastnp._types import Floats

# The paper's constants: correlations have ended once this many in a row are under so many errors.
_QUIET_LAGS, _ERRORS = 5, 2.0


def choose_block_length(series: Floats) -> float:
    """The mean length that gives the variance of the series' mean with the least squared error."""
    size, is_present = series.size, ~np.isnan(series)
    values = scaled(np.where(is_present, series, 0), 0).values
    if not is_present.any() or np.ptp(values[is_present]) == 0:
        return 1.0
    centred = np.where(is_present, values - values[is_present].mean(), 0)
    quiet = max(_QUIET_LAGS, math.ceil(math.sqrt(math.log10(size))))
    most = math.ceil(math.sqrt(size)) + quiet
    padded = scipy.fft.next_fast_len(size + most + quiet, real=True)
    products = np.fft.irfft(np.abs(np.fft.rfft(centred, padded)) ** 2, padded)
    correlations = products[1 : most + quiet] / products[0]

    is_quiet = np.abs(correlations) < _ERRORS * math.sqrt(math.log10(size) / size)
    starts = np.flatnonzero(np.convolve(is_quiet, np.ones(quiet), "valid") == quiet)
    window = min(2 * max(starts[0], 1), most) if starts.size else most
    lags = np.arange(1, window + 1)
    tapered = np.minimum(2 - 2 * lags / window, 1) * correlations[:window]
    slope, spectrum = 2 * float(lags @ tapered), 1 + 2 * float(tapered.sum())
    length = (size * (slope / spectrum) ** 2) ** (1 / 3) if spectrum else math.inf
    return max(min(length, 3 * math.sqrt(size), size / 3), 1.0)
