"""The quantile programme: its interior point, screening passes and Gibbs sampler."""
