"""What every interface shares: a record's bytes in, its outputs out.

`handler` joins the formats to the pipeline, and gives an `outcome` for each record of a batch. It
stands on `engine`, which sorts events into `batching`'s batches and prepares each. For `run` and
`serve`, `reloading` holds the current handler: `watching` sees its files change, `restarts` and
`changes` say what that takes, and `loading` makes the next one. A half-written file must lift no
ban, so `lifting` compares the settings, and `outlines` and `shrinking` compare the catalogs.
"""
