# For the job's pod, in which the operator sets DASK_SCHEDULER_ADDRESS.
type: scheduler
options:
  timeout: 300      # for the scheduler's pod
wait_timeout: 900   # for the workers' pods
