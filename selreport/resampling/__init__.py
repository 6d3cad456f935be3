"""Resampling: splits as values, and refits of every candidate over them, locally or on Dask."""
