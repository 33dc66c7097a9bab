"""Fits on chunks of rows that Dask holds, which are never gathered."""
