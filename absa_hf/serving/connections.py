"""The HTTP server, which limits its connections and closes those of stalled clients."""

import asyncio

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.h11_impl import H11Protocol

STALL_TIMEOUT_SECONDS = 10
_MAX_CONNECTIONS = 256


def create_server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=StallTimeoutProtocol,
        log_level="error",
        access_log=False,
        limit_concurrency=_MAX_CONNECTIONS,
    )
    return uvicorn.Server(config)


class StallTimeoutProtocol(H11Protocol):
    """Aborts a connection that makes no progress between two checks, unless it awaits the model.

    uvicorn times out only between requests, so a client that stalls elsewhere would hold its
    connection, and delay a shutdown, indefinitely.
    """

    _received_bytes = 0
    _is_shutting_down = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._check_progress(None)

    def data_received(self, data: bytes) -> None:
        self._received_bytes += len(data)
        super().data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        self._is_shutting_down = True
        super().shutdown()

    def _check_progress(self, previous_state: object) -> None:
        unsent_bytes, cycle = self.transport.get_write_buffer_size(), self.cycle
        is_uploading = not cycle or cycle.more_body
        is_predicting = not (is_uploading or cycle.response_complete or unsent_bytes)
        # During a shutdown only a new phase is progress, so that a trickle cannot delay it.
        byte_counts = None if self._is_shutting_down else (self._received_bytes, unsent_bytes)
        state = is_uploading, is_predicting, byte_counts
        if state == previous_state and not is_predicting:
            self.transport.abort()  # `close` would wait for the client to read the unsent bytes.
        else:
            self._timer = self.loop.call_later(STALL_TIMEOUT_SECONDS, self._check_progress, state)
