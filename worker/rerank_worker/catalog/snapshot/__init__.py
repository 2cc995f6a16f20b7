"""A catalog as one file, which workers map read-only and so share. `catalog.loading` uses these.

`arrays` turns a catalog's contents into named arrays and back, and `file` has their bytes. `origin`
records how the source was read, so that `fit` can tell which other configurations it can serve.
"""
