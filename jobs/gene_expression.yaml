# Time courses with gaps, one gene a row, grouped by shape. Point `input` at your own file.
input: data/expression.csv
id: gene
missing: partial
standardize: rows
n_clusters: 12
output: gene_expression.zarr
