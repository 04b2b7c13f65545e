"""Blocks of work on other machines, through Dask and a shared workspace."""
