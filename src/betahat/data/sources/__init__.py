"""Tables that come in parts: large files, lazy frames and Dask frames."""
