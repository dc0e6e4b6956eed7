"""One forecaster for each partition of the series, on Spark or Dask through Fugue."""

from covercast.distributed.forecaster import DistributedForecaster, WaitingPartitionWarning

__all__ = ["DistributedForecaster", "WaitingPartitionWarning"]
