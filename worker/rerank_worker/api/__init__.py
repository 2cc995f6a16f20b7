"""The Python API: `arrays` has `diversify`, and `reranker` has `Reranker`."""
