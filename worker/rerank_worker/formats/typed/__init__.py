"""Avro's and Protobuf's values as arrays, with no Python object for any one of them.

A format decodes a batch of records into a tree of `columns`. A document holds a `placeholder` where
its candidates would be. `checks` says which columns need no check from pydantic, and `arrays` turns
those into what ranking reads. Any other column becomes Python objects, and goes the way of JSON.
"""
