# Workers as SLURM jobs. `options` go to dask_jobqueue.SLURMCluster.
# With `type: pbs`, `lsf` or `sge` they go to PBSCluster, LSFCluster or SGECluster.
type: slurm
options:
  cores: 8                   # for each job
  processes: 8
  memory: 16GB
  walltime: "01:00:00"       # in quotes, or YAML makes a number of it
  # queue: normal
  # account: my-project
  # interface: ib0
  security: true             # TLS with throwaway keys, so that other users cannot connect
  shared_temp_directory: .   # where the workers read their keys
scale: {jobs: 4}
# adapt: {minimum_jobs: 4, maximum_jobs: 4}   # in place of `scale`: replaces jobs that end
wait_timeout: 3600           # for the queue
