"""How every client checks a server: a broker, a token endpoint or a schema registry."""

import ssl
from pathlib import Path


def verifying_context(ca_file: Path | None = None) -> ssl.SSLContext:
    """Checks the chain and the host name, in the same way on every version of Python.

    Python 3.13's strict mode refuses certificates that Java and librdkafka accept, such as an
    authority from a plain `openssl req -x509`. As in Java, an intermediate may be the anchor.
    """
    context = ssl.create_default_context(cafile=ca_file)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return context
