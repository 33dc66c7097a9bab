"""Exact, fast nonparametric statistics."""

from fastnp._bootstrap.bootstrap import bootstrap
from fastnp._bootstrap.result import Bootstrap
from fastnp._core.errors import ConvergenceError
from fastnp._distributions.binned.histogram import histogram
from fastnp._distributions.binned.result import Histogram
from fastnp._distributions.comparison.distances import distance
from fastnp._distributions.comparison.divergences import integrated_squared_error, relative_entropy
from fastnp._distributions.comparison.risk import (
    AsymptoticRisk,
    SimulatedRisk,
    asymptotic_risk,
    simulated_risk,
)
from fastnp._distributions.comparison.transformed import TransformedDensity, transformed_density
from fastnp._distributions.ecdf import ECDF, ecdf
from fastnp._distributions.kde import KDE, kde
from fastnp._distributions.kde_joint import JointKDE
from fastnp._groups.result import Grouped
from fastnp._permutation.permutation_test import permutation_test
from fastnp._permutation.result import PermutationTest
from fastnp._regression.fits.gaussian_posterior import BayesianRegression, bayesian_regression
from fastnp._regression.fits.least_squares import LeastSquares, least_squares
from fastnp._regression.fits.quantile import quantile_regression
from fastnp._regression.fits.quantile_posterior import (
    BayesianQuantileRegression,
    bayesian_quantile_regression,
)
from fastnp._regression.fits.quantile_result import QuantileRegression
from fastnp._regression.kernel.fit import kernel_regression
from fastnp._regression.kernel.result import KernelRegression
from fastnp._regression.terms.additive import Additive
from fastnp._regression.terms.categorical import Categorical
from fastnp._regression.terms.linear import Linear
from fastnp._regression.terms.penalties import Lasso, Quadratic, Ridge, Roughness, TotalVariation
from fastnp._regression.terms.series import Fourier, Legendre
from fastnp._regression.terms.spline import BSpline
from fastnp._regression.terms.tensor import Tensor
from fastnp._storage.files import load, save

__version__ = "0.3.0"

__all__ = [
    "ECDF",
    "KDE",
    "Additive",
    "AsymptoticRisk",
    "BSpline",
    "BayesianQuantileRegression",
    "BayesianRegression",
    "Bootstrap",
    "Categorical",
    "ConvergenceError",
    "Fourier",
    "Grouped",
    "Histogram",
    "JointKDE",
    "KernelRegression",
    "Lasso",
    "LeastSquares",
    "Legendre",
    "Linear",
    "PermutationTest",
    "Quadratic",
    "QuantileRegression",
    "Ridge",
    "Roughness",
    "SimulatedRisk",
    "Tensor",
    "TotalVariation",
    "TransformedDensity",
    "asymptotic_risk",
    "bayesian_quantile_regression",
    "bayesian_regression",
    "bootstrap",
    "distance",
    "ecdf",
    "histogram",
    "integrated_squared_error",
    "kde",
    "kernel_regression",
    "least_squares",
    "load",
    "permutation_test",
    "quantile_regression",
    "relative_entropy",
    "save",
    "simulated_risk",
    "transformed_density",
]
