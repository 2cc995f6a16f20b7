"""What every interface shares: a record's bytes in, its outputs out.

`handler` joins the formats to the pipeline, and gives an `outcome` for each record.
"""
