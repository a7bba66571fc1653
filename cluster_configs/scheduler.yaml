# A scheduler that is already running. `options` go to distributed.Client.
type: scheduler
options:
  address: tls://scheduler.example.org:8786
  # scheduler_file: scheduler.json   # in place of the address
  security:                          # leave out for tcp://; paths start at this file's folder
    tls_ca_file: ca.pem
    tls_client_cert: client.pem
    tls_client_key: client.key
min_workers: 1
wait_timeout: 60
