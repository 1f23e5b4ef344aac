"""Engines and judge workers on a Dask cluster. All of their traffic uses Dask's connections."""
