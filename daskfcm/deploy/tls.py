"""Keeping one broken TLS connection from taking a process's others with it.

When a peer vanishes, Python can leave the error in OpenSSL's queue for the thread. Each healthy
connection then reports a broken pipe (https://github.com/python/cpython/issues/148594).
"""

import ssl
from contextlib import suppress
from functools import cache


@cache
def contain_tls_errors() -> None:
    """From now on in this process, empty that queue whenever one of Dask's connections closes."""
    from tornado.iostream import SSLIOStream

    close, context = SSLIOStream.close_fd, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)

    def close_and_forget(stream: SSLIOStream) -> None:
        with suppress(ssl.SSLError):
            context.set_ciphers("")  # Python has no call for it, but empties it when this fails
        close(stream)

    SSLIOStream.close_fd = close_and_forget  # type: ignore[assignment, method-assign]
