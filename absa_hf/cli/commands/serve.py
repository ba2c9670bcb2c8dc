import logging
import os
import signal
import socket
from argparse import Namespace

from ...core.errors import AbsaError
from ...inference.distributed import get_launch_state
from ...inference.loading import load_predictor
from ...utils.imports import import_extra

logger = logging.getLogger(__name__)


def run(args: Namespace) -> None:
    for name in ("fastapi", "prometheus_client", "uvicorn"):
        import_extra(name, "serve")
    from ...serving.app import create_app
    from ...serving.connections import create_server

    api_key = _read_api_key()
    app = create_app(load_predictor(args.model, get_launch_state().device, args.dtype), api_key)
    is_ipv6 = ":" in args.host
    try:
        family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        listener = socket.create_server((args.host, args.port), family=family)
    except (OSError, OverflowError) as error:
        raise AbsaError(f"cannot listen on host {args.host}, port {args.port}: {error}") from None
    # Without this, a response's body would wait for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    host = f"[{args.host}]" if is_ipv6 else args.host
    # The reader logs each request's column names, which are user data.
    logging.getLogger("absa_hf.data").setLevel(logging.ERROR)
    server = create_server(app)
    # uvicorn finishes its requests, and then raises the signal again for this handler.
    signal.signal(signal.SIGTERM, server.handle_exit)
    logger.info("Serving on http://%s:%d", host, listener.getsockname()[1])
    server.run([listener])


def _read_api_key() -> str | None:
    if "ABSA_API_KEY" not in os.environ:
        return None
    # A key from a secrets file often ends in a line break, which no header can carry.
    key = os.environ["ABSA_API_KEY"].strip()
    if not key:
        raise AbsaError("ABSA_API_KEY is set but empty; set it to a key, or unset it")
    if not (key.isascii() and key.isprintable()):
        raise AbsaError("ABSA_API_KEY goes in a header, so it must be printable ASCII")
    return key
