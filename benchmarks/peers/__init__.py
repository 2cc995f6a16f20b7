"""What a Python or Java team would assemble today. Nothing here imports rerank-worker."""
