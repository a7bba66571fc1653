"""The compiled loops over a block's rows. No Dask and no I/O."""
