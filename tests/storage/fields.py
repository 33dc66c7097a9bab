"""The fields of each class within a result, as saving knows them.

One marked ~ is made again on loading, or saved by what it answers, so its parts are not listed.
"""

KNOWN = {
    "Names": ("backend columns contrast control groups levels statistic"),
    "Bootstrap": ("_encodings _inference _names block_length estimate n_undefined replicates"),
    "Inference": ("errors pivots replicates ~statistic"),
    "Columns": ("backend encodings names width"),
    "BandedDesign": ("first size values"),
    "DenseDesign": ("centre factor intercept values"),
    "SparseDesign": ("matrix"),
    "Levels": ("labels unseen"),
    "Time": ("backend is_date unit zone"),
    "Sample": (
        "columns distinct high kept labels low resolution weight_type weights x y y_encoding "
        "y_extremes y_label"
    ),
    "StandIn": (
        "columns distinct high kept labels low resolution rows size squares total weight_type "
        "weights x y y_encoding y_extremes y_label"
    ),
    "Histogram": ("_columns _edges _epsilons _logs _shape _size _slots _total"),
    "Bounds": ("high low"),
    "AsymptoticRisk": ("bandwidth kernel n squared_bias variance"),
    "SimulatedRisk": (
        "_widths n n_simulations points pointwise_squared_bias pointwise_variance "
        "squared_bias standard_error variance"
    ),
    "ECDF": ("_clustered _columns _epsilon _nanoseconds _size _values _weight_epsilon _weights"),
    "ClusterVariance": ("df levels variances"),
    "KDE": ("_axis ~_density _sample bandwidth bounds kernel period scale"),
    "Axis": ("bounds circle scale tolerated"),
    "JointKDE": ("_axes ~_density _sample bandwidth bounds kernel period scale"),
    "Grouped": ("_backend ~_batch _failures _names _results labels"),
    "PermutationTest": (
        "_contrasts _counts _is_studentized _names _roundings _signs estimate exact "
        "null_distribution pvalue statistic"
    ),
    "PooledInfluence": ("bread curvature live matrix smoothed"),
    "PooledJointCovariance": ("clustered curves levels shared"),
    "Pooling": ("centres levels log_scale penalties"),
    "Covariance": ("clusters root sampling unit"),
    "Observed": ("columns means n x y y_encoding y_label"),
    "BayesianRegression": (
        "_coef _covariances _inference_on_terms _influences _model _observed _residual_df "
        "aliased df sigma strength"
    ),
    "LeastSquares": (
        "_coef _covariances _inference_on_terms _influences _model _observed _residual_df "
        "_residual_sums _spreads aliased covariance df log_likelihood sigma strength"
    ),
    "BayesianQuantileRegression": (
        "_coef _covariances _effective_size _inference_on_terms _influences _model _observed "
        "_residual_df _residuals _working_draws aliased calibrated draws quantile scale "
        "strength"
    ),
    "QuantileRegression": (
        "_coef _covariances _effective_size _errors_from _inference_on_terms _influences "
        "_joint _meat_df _model _noncrossing _observed _pooling _residual_df _residuals "
        "aliased duality_gap loss losses quantiles strength"
    ),
    "Residuals": ("values weights"),
    "JointCovariance": ("clustered curves levels"),
    "ClusterLeverage": ("bread count others shares vectors"),
    "BandedSandwich": ("bread meat sigma unit"),
    "TermInference": ("given_means model rows size within_clusters"),
    "Influence": ("bread curvature live smoothed"),
    "KernelRegression": (
        "_centre _circles ~_metric _sample _unit _y bandwidth degree kernel period"
    ),
    "BandedCovariance": ("band border departures penalty strength unit windows"),
    "DualCovariance": ("spread strength ~system unit"),
    "LevelCovariance": ("other_prior own penalties place shared unit"),
    "LevelSandwich": ("_bread _dense _sparse clusters sampling unit"),
    "Additive": ("bases columns"),
    "Categorical": ("levels"),
    "CategoricalExpansion": ("column encoding high label levels low numbers places size"),
    "Linear": ("intercept"),
    "LinearExpansion": ("centre columns factor high intercept label low size"),
    "Model": ("basis given penalties shape strength_by_term terms"),
    "Lasso": ("bound df standardize strength"),
    "Quadratic": ("bound df matrix strength"),
    "Ridge": ("bound df standardize strength"),
    "Roughness": ("bound df order strength"),
    "TotalVariation": ("bound df order strength"),
    "Fourier": ("period size"),
    "FourierExpansion": ("high label length low periodic size"),
    "Legendre": ("size"),
    "LegendreExpansion": ("high label length low size"),
    "BSpline": ("degree extrapolate knots period size"),
    "VaryingBSpline": ("degree extrapolate knots period size stiffness"),
    "SplineExpansion": (
        "columns degree extrapolate factor high knots label low origin period size stiffness"
    ),
    "Stiffness": ("offset pole power scale"),
    "CellMeansExpansion": ("high label low size terms"),
    "DepartureExpansion": ("high label low size terms"),
    "SumExpansion": ("high label low size terms"),
    "Tensor": ("bases keys"),
    "TensorExpansion": ("bases columns high label low margins size"),
    "PenaltyBlock": ("bound direction given null place rows ~spectrum squared strength unit"),
    "Term": ("columns constraints expansion name penalties place skip"),
    "Circle": ("period start"),
    "KernelDensity": (
        "bandwidth bounds feature_names_in_ kernel n_features_in_ period result_ scale weight_type"
    ),
    "KernelRegressor": (
        "bandwidth degree feature_names_in_ kernel n_features_in_ period result_ weight_type"
    ),
    "LeastSquaresRegressor": (
        "basis covariance feature_names_in_ n_features_in_ penalty result_ shape weight_type"
    ),
    "QuantileRegressor": (
        "basis covariance feature_names_in_ n_features_in_ noncrossing penalty "
        "quantile_weights quantiles result_ rng shape solver weight_type"
    ),
}
