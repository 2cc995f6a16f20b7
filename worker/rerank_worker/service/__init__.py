"""What every interface shares: a record's bytes in, its outputs out.

`handler` joins the formats to the pipeline, and gives an `outcome` for each record. For `run` and
`serve`, `reloading` holds the current handler: `watching` sees its files change, `changes` says
what that takes, and `loading` makes the next one.
"""
