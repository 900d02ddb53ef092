"""The places where chunks of replicates run: this machine, a Dask cluster or a GPU."""
