"""Running a kernel over cells: blocks, progress and saving. The one layer that knows dask."""
