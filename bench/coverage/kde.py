"""How often the 95% bands of a kernel density, with its default bandwidth, hold the truth."""

import numpy as np
from scipy import stats

import fastnp as fnp

SAMPLES = 1000
SIZES = (200, 2000, 20_000)


class TwoPeaks:
    """Equal parts of N(-1.5, 1) and N(1.5, 0.25)."""

    def rvs(self, size, random_state):
        noise, right = random_state.standard_normal(size), random_state.random(size) < 0.5
        return np.where(right, 1.5 + noise / 2, noise - 1.5)

    def pdf(self, t):
        return (stats.norm.pdf(t, -1.5) + stats.norm.pdf(t, 1.5, 0.5)) / 2


# The truth, its highest point, the options of kde, and the spread of the log of random weights.
DESIGNS = {
    "Normal": (stats.norm(), 0.0, {}, 0),
    "Normal, Epanechnikov kernel": (stats.norm(), 0.0, {"kernel": "epanechnikov"}, 0),
    "Normal, uniform kernel": (stats.norm(), 0.0, {"kernel": "uniform"}, 0),
    "Normal, sampling weights": (stats.norm(), 0.0, {}, 0.5),
    "Two peaks": (TwoPeaks(), 1.5, {}, 0),
    "Student's t, 3 degrees": (stats.t(3), 0.0, {}, 0),
    "Exponential, `bounds=(0, None)`": (stats.expon(), 0.0, {"bounds": (0, None)}, 0),
    'Lognormal, `scale="log"`': (stats.lognorm(1), np.exp(-1), {"scale": "log"}, 0),
}


def coverage(truth, peak, options, spread, n, rng):
    """At the peak, on average over the central 90%, and over the data's whole range at once."""
    central = np.quantile(truth.rvs(10**5, random_state=rng), np.linspace(0.05, 0.95, 19))
    t, held = np.append(peak, central), np.zeros(3)
    for _ in range(SAMPLES):
        x = truth.rvs(n, random_state=rng)
        weights = rng.lognormal(0, spread, n) if spread else None
        density = fnp.kde(x, weights=weights, **options)
        pointwise = holds(density.confidence_band(t), truth.pdf(t))
        whole = density.grid(1000)[0].clip(x.min(), x.max())
        everywhere = holds(density.confidence_band(whole, simultaneous=True), truth.pdf(whole))
        held += pointwise[0], pointwise[1:].mean(), everywhere.all()
    return held / SAMPLES


def holds(band, values):
    return (band.low <= values) & (values <= band.high)


def main():
    rng = np.random.default_rng(0)
    print("| Density |", " | ".join(f"n = {n:,}" for n in SIZES), "|")
    print("|---" * (len(SIZES) + 1) + "|")
    for name, design in DESIGNS.items():
        cells = (" / ".join(f"{100 * c:.0f}" for c in coverage(*design, n, rng)) for n in SIZES)
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
