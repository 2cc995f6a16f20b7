"""`rerank-worker serve`. Start reading at `server`.

The `app` answers each request. `access` says who may ask, `admission` bounds what requests may
hold and how long they may wait, and `openapi` describes the endpoint.
"""
