"""Efron's (1979) bootstrap, as independent parts that `assembly` puts together.

inputs, arms, parts   the data, checked; its groups; and the units that its rows are drawn in
schemes               how units are drawn: within strata, by the bootknife if small, or in blocks
windows, poisson      quick draws for quantiles of many rows, and for rows with many copies
sampler               resamples that a user's model draws
statistic             what a statistic provides; `moments`, `ranks` and `functions` provide it
jackknife             BCa's acceleration, and degrees of freedom
studentize            a standard error for each resample
execution             batches, here or on an executor
inference             from replicates to `intervals`: the `automatic` one, `rates`, and a `family`
"""
