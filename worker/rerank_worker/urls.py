"""The opener of HTTP requests to a schema registry or a token endpoint."""

import ssl
from http.client import HTTPResponse
from typing import Any
from urllib.error import URLError
from urllib.request import HTTPErrorProcessor, HTTPSHandler, OpenerDirector, Request, build_opener


def url_opener(context: ssl.SSLContext) -> OpenerDirector:
    """Returns urllib's usual opener, except that a malformed redirect raises `URLError`."""
    return build_opener(HTTPSHandler(context=context), _CheckedRedirects())


class _CheckedRedirects(HTTPErrorProcessor):
    """urllib would raise `ValueError`, which looks like a bug, and leave the connection open."""

    def http_response(self, request: Request, response: HTTPResponse) -> Any:
        try:
            return super().http_response(request, response)
        except ValueError:
            response.close()
            raise URLError("it redirects to a malformed URL") from None

    https_response = http_response
