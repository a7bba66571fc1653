# A folder of Parquet files with a list column of embeddings. Point `input` at your own.
input: data/embeddings/
columns: embedding
id: doc_id
variant: cosine
n_clusters: 100
store: top:3 # all memberships would take 400 bytes a row
cluster: local
output: embeddings.zarr
