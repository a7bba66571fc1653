# Hosts that you reach by SSH. `options` go to distributed.SSHCluster.
# Dask's traffic between them is neither encrypted nor authenticated: use a private network.
type: ssh
options:
  hosts: [node1, node1, node2]   # the scheduler's, and then each worker's
  # remote_python: /opt/daskfcm/.venv/bin/python   # default: the path of this Python
  # connect_options: {username: me, port: 22}      # go to asyncssh.connect
  worker_options:
    n_workers: 4                 # on each host
    nthreads: 1
    memory_limit: 2GB            # for each worker
