# Three tissues in a skull-stripped T1 volume. Put your own file in place of this one.
input: t1.nii.gz
n_clusters: 3
m: 2
output: tissues.zarr
