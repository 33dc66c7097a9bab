"""Functions of densities: divergences, transformations and risk."""
