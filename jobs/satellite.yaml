# Land cover from two Sentinel-2 scenes, with one model. Put your own files in place of these.
scenes:
  - name: north
    input: north/*_B*.jp2  # one file for each band
    mask: north/SCL.jp2
  - name: south
    input: south/*_B*.jp2
    mask: south/SCL.jp2
mask_keep: 4, 5, 6  # vegetation, bare ground and water
resolution: 20
nodata: 0
n_clusters: 8
store: confidence
output: land_cover.zarr
