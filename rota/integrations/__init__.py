"""Plug-ins that let other tools run their work on Rota. Each needs the extra of its own name.

snakemake.py  `snakemake --executor rota`, which Snakemake finds through the folder plugins/
dask.py       `RotaCluster`, for dask-jobqueue
joblib.py     joblib's back end `rota`
submitit.py   `submitit.AutoExecutor(cluster="rota")`, which submitit finds by entry points

Snakemake and submitit load every plug-in that is installed, whether or not it is used. Those two
modules therefore need nothing but their tool, and load the client only when they are used.
"""
