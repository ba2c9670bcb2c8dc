"""The routes: prediction, health, metrics, and a demo page."""

import asyncio
import logging
import secrets
import traceback
from collections.abc import Coroutine
from importlib.resources import files
from typing import Annotated, Any

import prometheus_client as prometheus
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from starlette.requests import ClientDisconnect

from ..core.errors import AbsaError, BrokenModelError
from ..core.predictor import Predictor
from ..core.records import Record
from ..data.writers.json_lines import to_json, to_utf8
from .batching import Batcher, BatchOptions, QueueFullError, Workload
from .request_parsing import (
    MAX_REQUEST,
    ParsedRequest,
    check_size,
    get_openapi_schema,
    parse_request,
)

logger = logging.getLogger(__name__)

_QUEUE_CAPACITY = Workload(*(4 * limit for limit in MAX_REQUEST))
# Parsing a larger body would block other connections, so it runs in a thread.
_MAX_INLINE_BODY_BYTES = 10_000

_Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def create_app(predictor: Predictor, api_key: str | None = None) -> FastAPI:
    """Return the app for a model. `api_key` is the bearer token for `/predict` and `/metrics`."""
    app = FastAPI(title="absa_hf", description="Aspect-based sentiment analysis.", redoc_url=None)
    registry = prometheus.CollectorRegistry()
    prometheus.ProcessCollector(registry=registry)
    request_counts = prometheus.Counter(
        "absa_requests", "Predict requests, by status", ["status"], registry=registry
    )
    latencies = prometheus.Histogram("absa_request_seconds", "Request latency", registry=registry)
    batch_sizes = prometheus.Histogram(
        "absa_batch_texts", "Texts per batch", buckets=[4**n for n in range(7)], registry=registry
    )

    def predict_batch(records: list[Record], options: BatchOptions) -> list[Record]:
        batch_sizes.observe(len(records))
        configured = predictor.with_options(topics=options.topics, threshold=options.threshold)
        return configured.predict(records)

    batcher = Batcher(predict_batch, _QUEUE_CAPACITY)
    queue_size = prometheus.Gauge("absa_queued_texts", "Pending or running", registry=registry)
    queue_size.set_function(lambda: batcher.workload.texts)

    async def check_api_key(request: Request, bearer: _Credentials) -> None:
        if bearer and secrets.compare_digest(bearer.credentials.encode(), str(api_key).encode()):
            return
        if request.scope["endpoint"] is predict:
            request_counts.labels(401).inc()
        cause = "the key is wrong" if bearer else "send the header 'Authorization: Bearer KEY'"
        raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})

    dependencies = [Depends(check_api_key)] if api_key else []

    @app.post("/predict", dependencies=dependencies, openapi_extra=get_openapi_schema())
    async def predict(request: Request) -> Response:
        """Return a prediction for a text or a record, or a list of predictions for a list."""
        with latencies.time():
            try:
                records, options, is_single = await _read_request(request, predictor)
                predictions = await _run_until_disconnect(request, batcher.submit(records, options))
                rows = [record.to_dict() for record in predictions]
                response = _to_response(rows[0] if is_single else rows)
            except Exception as error:
                response = _create_error_response(error)
        request_counts.labels(response.status_code).inc()
        return response

    @app.get("/health")
    async def get_health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics", dependencies=dependencies, response_class=Response)
    async def get_metrics() -> Response:
        """Return Prometheus metrics."""
        content = prometheus.generate_latest(registry)
        return Response(content, media_type=prometheus.CONTENT_TYPE_LATEST)

    page = (files("absa_hf") / "templates" / "try.html").read_text(encoding="utf-8")

    @app.get("/", include_in_schema=False)
    async def get_demo_page() -> HTMLResponse:
        return HTMLResponse(page)

    return app


async def _read_request(request: Request, predictor: Predictor) -> ParsedRequest:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        check_size(len(body), MAX_REQUEST.characters, "bytes")
    if len(body) < _MAX_INLINE_BODY_BYTES:
        return parse_request(bytes(body), predictor)
    return await asyncio.to_thread(parse_request, bytes(body), predictor)


async def _run_until_disconnect[T](request: Request, coroutine: Coroutine[Any, Any, T]) -> T:
    """Cancel `coroutine` if the client disconnects, or retries would queue behind unused work."""
    # After the body, the only remaining ASGI message is the disconnect.
    task, disconnect = asyncio.ensure_future(coroutine), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait((task, disconnect), return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ClientDisconnect
        return task.result()
    finally:
        task.cancel()
        disconnect.cancel()


def _create_error_response(error: Exception) -> Response:
    match error:
        case HTTPException():
            return _to_response({"detail": error.detail}, error.status_code)
        case BrokenModelError():
            logger.error("%s", error)
            return _to_response({"detail": str(error)}, 500)
        case AbsaError():
            return _to_response({"detail": str(error)}, 422)
        case ClientDisconnect():
            return Response(status_code=499)  # nginx's code, which only the metrics show.
        case QueueFullError():
            return _to_response({"detail": "the server is busy; retry"}, 503, {"Retry-After": "1"})
    # The message may quote a review, so only the type and the location are logged.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    logger.error("%s in %s, line %s", type(error).__name__, frame.filename, frame.lineno)
    return _to_response({"detail": "the server failed on this request"}, 500)


def _to_response(value: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(to_utf8(to_json(value)), status, headers, "application/json")
