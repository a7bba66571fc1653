import asyncio
import socket

import pytest
from distributed import Security
from tornado.iostream import IOStream, StreamClosedError

from daskfcm.deploy.tls import contain_tls_errors


def test_a_peer_that_vanishes_breaks_no_other_connection():
    security = Security.temporary()
    serving = security.get_listen_args("scheduler")["ssl_context"]
    calling = security.get_connection_args("worker")["ssl_context"]

    async def connected():
        server, peer = map(IOStream, socket.socketpair())
        return await asyncio.gather(server.start_tls(True, serving), peer.start_tls(False, calling))

    async def answer_after_a_loss():
        (abandoned, vanishing), (healthy, peer) = await connected(), await connected()
        vanishing.close()
        with pytest.raises((StreamClosedError, BrokenPipeError)):
            await abandoned.read_bytes(1)
        answer = healthy.read_bytes(4)
        await peer.write(b"here")
        return await answer

    contain_tls_errors()
    assert asyncio.run(answer_after_a_loss()) == b"here"
