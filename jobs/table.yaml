# A table of measurements in different units. Point `input` at your own file, folder or glob.
input: data/customers.csv
id: customer_id
exclude: postcode # a number, but not a measurement
standardize: true
n_clusters: 5
output: table.zarr
