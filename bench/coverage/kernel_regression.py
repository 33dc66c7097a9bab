"""How often the 95% bands of a kernel regression, with its default bandwidth, hold the truth."""

import numpy as np

import fastnp as fnp

SAMPLES, SIZE = 200, 500
PEAKS = np.array([0.125, 0.375, 0.625, 0.875])
GRID = np.linspace(0, 1, 101)


def wave(x):
    return np.sin(4 * np.pi * x)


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
}


def coverage(draw, options, rng):
    """At the peaks with no correction and with it, on average, and over the range at once."""
    held = np.zeros(4)
    for _ in range(SAMPLES):
        x, noise = draw(rng)
        fit = fnp.kernel_regression(x, wave(x) + noise, **options)
        t = GRID.clip(x.min(), x.max())
        held += (
            np.mean(abs(fit.predict(PEAKS) - wave(PEAKS)) <= 1.96 * fit.standard_error(PEAKS)),
            holds(fit.confidence_band(PEAKS), PEAKS).mean(),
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
