# The colours of a photograph that scikit-learn ships, in six clusters, on a LocalCluster.
# Paths in a job file start at the file's own folder.
input: photo:china
n_clusters: 6
cluster: local
output: quickstart.zarr
overwrite: true
