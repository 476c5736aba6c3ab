"""One fit across machines, on Dask. Importing this package does not import Dask."""

from slfn.cluster.collections import dask_predict, dask_rows, is_dask
from slfn.cluster.scheduler import connect, distribute

__all__ = ["connect", "dask_predict", "dask_rows", "distribute", "is_dask"]
