# Regions whose temperatures rise and fall together. Put your own file in place of this one.
input: sst_monthly.nc
variable: sst
feature_dim: time
standardize: rows  # compare the shapes of the series, not their levels
weights: area
n_clusters: 6
output: regions.zarr
