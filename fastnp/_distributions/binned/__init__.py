"""The histogram: its bins, the rules that choose them, and counting in memory or with Dask."""
