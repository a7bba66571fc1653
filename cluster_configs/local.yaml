# Worker processes on this machine, listening on loopback only.
# `options` go to distributed.LocalCluster.
type: local
options:
  threads_per_worker: 1
  # n_workers: 4        # default: one for each core
  # memory_limit: 2GB   # for each worker; default: an equal share of 80% of the memory
