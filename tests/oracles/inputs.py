"""Small fixed inputs with known answers."""

import numpy as np
from scipy.special import ndtri

# Evenly spaced standard normal quantiles.
Z = ndtri((np.arange(1000) + 0.5) / 1000)

INDEX = np.arange(1.0, 42.0)
X = INDEX / 41
LINE = 1 + 2 * X + np.sin(INDEX**2)
WAVE = np.sin(6 * X) + 0.3 * np.sin(INDEX**2)
