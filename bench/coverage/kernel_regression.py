"""How often the 95% bands of a kernel regression, with its default bandwidth, hold the truth."""

import numpy as np

import fastnp as fnp

SAMPLES, SIZE = 200, 500
PEAKS = np.array([0.125, 0.375, 0.625, 0.875])
GRID = np.linspace(0, 1, 101)


def wave(x):
    """A second column tilts it."""
    return np.sin(4 * np.pi * x) if x.ndim == 1 else wave(x[:, 0]) + x[:, 1] ** 2


def several(width):
    return lambda rng: (rng.random((SIZE, width)), 0.5 * rng.standard_normal(SIZE))


def spread_over(x, first, rng):
    """Queries with these values in the first column, and random ones in the range of others."""
    first = first.clip(x.min(axis=0).flat[0], x.max(axis=0).flat[0])
    if x.ndim == 1:
        return first
    others = rng.uniform(x.min(axis=0), x.max(axis=0), (first.size, x.shape[1]))[:, 1:]
    return np.column_stack([first, others])


def even(rng):
    return rng.random(SIZE), 0.5 * rng.standard_normal(SIZE)


def unequal(rng):
    x = rng.random(SIZE)
    return x, (0.1 + 0.8 * x) * rng.standard_normal(SIZE)


def heavy_and_uneven(rng):
    return rng.beta(2, 2, SIZE), 0.3 * rng.standard_t(3, SIZE)


# How the data is drawn, the kernel, and the degrees to try.
DESIGNS = {
    "Normal noise": (even, "gaussian", (0, 1, 2)),
    "Unequal variance": (unequal, "gaussian", (1,)),
    "Student's t noise, x sparse at the ends": (heavy_and_uneven, "gaussian", (0,)),
    "Normal noise, Epanechnikov kernel": (even, "epanechnikov", (0,)),
    "Two columns": (several(2), "gaussian", (0, 1)),
}


def coverage(draw, options, rng):
    """At the peaks with no correction and with it, on average, and over the range at once."""
    held = np.zeros(4)
    for _ in range(SAMPLES):
        x, noise = draw(rng)
        fit = fnp.kernel_regression(x, wave(x) + noise, **options)
        peaks, t = spread_over(x, PEAKS, rng), spread_over(x, GRID, rng)
        held += (
            np.mean(abs(fit.predict(peaks) - wave(peaks)) <= 1.96 * fit.standard_error(peaks)),
            holds(fit.confidence_band(peaks), peaks).mean(),
            holds(fit.confidence_band(t), t).mean(),
            holds(fit.confidence_band(t, simultaneous=True), t).all(),
        )
    return held / SAMPLES


def holds(band, t):
    return (band.low <= wave(t)) & (wave(t) <= band.high)


def main():
    rng = np.random.default_rng(0)
    print("| Data | Degree | Peaks, uncorrected | Peaks | Average | Simultaneous |")
    print("|---" + "|--:" * 5 + "|")
    for name, (draw, kernel, degrees) in DESIGNS.items():
        for degree in degrees:
            shares = coverage(draw, {"kernel": kernel, "degree": degree}, rng)
            print(f"| {name} | {degree} |", " | ".join(f"{s:.1%}" for s in shares), "|", flush=True)


if __name__ == "__main__":
    main()
