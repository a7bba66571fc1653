# Try a cluster without moving any data: each worker generates the chunks that it needs.
input: blobs:rows=1e8,features=4,clusters=8
n_clusters: 8
cluster: ../cluster_configs/local.yaml
store: labels
output: blobs.zarr
overwrite: true
