"""The HTTP app."""

import json
import os
import time
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    generate_latest,
    multiprocess,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from pydantic import BaseModel

from recsys.base.errors import RecsysError
from recsys.config.task import MAX_K
from recsys.serving.messages import (
    MAX_BODY_BYTES,
    AvailabilityRequest,
    ExplainRequest,
    ListResponse,
    RecommendRequest,
    RequestError,
    SimilarRequest,
)
from recsys.serving.service import Service, parsed

_BUCKETS = (0.001, 0.002, 0.003, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 1.0)
_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "`field` names what is wrong, and `detail` says how."}
}


def create_app(service: Service) -> FastAPI:
    """Requests are computed on the event loop: they are short, and threads would only contend."""
    app = FastAPIOffline(
        title="recsys", summary="Top-k lists from the live release.", redoc_url=None
    )
    registry = CollectorRegistry()
    answered = Counter(
        "recsys_requests", "Requests by path and status.", ["path", "status"], registry=registry
    )
    seconds = Histogram(
        "recsys_request_seconds", "Time to answer.", ["path"], buckets=_BUCKETS, registry=registry
    )

    def respond(path: str, answer: Callable[[], Any]) -> Response:
        started, status = time.perf_counter(), 500
        try:
            try:
                status, content = 200, answer()
            except RequestError as error:
                status, content = error.status, {"field": error.field, "detail": str(error)}
            except RecsysError as error:
                status, content = 503, {"detail": str(error)}
            return Response(json.dumps(content), status, media_type="application/json")
        finally:
            answered.labels(path, status).inc()
            seconds.labels(path).observe(time.perf_counter() - started)

    @app.post(
        "/recommend",
        response_model=ListResponse,
        responses=_ERRORS,
        openapi_extra=_body(RecommendRequest),
    )
    async def recommend(request: Request) -> Response:
        """Retrieve, rank and blend for one user. Recent `events` count at once."""
        body = await _read(request)
        return respond("/recommend", lambda: service.answer(_message(RecommendRequest, body)))

    @app.get("/similar", response_model=ListResponse, responses=_ERRORS)
    async def similar(
        item_id: str, k: Annotated[int | None, Query(ge=1, le=MAX_K)] = None
    ) -> Response:
        """An item's neighbours in the Item CF index."""
        return respond(
            "/similar", lambda: service.answer(parsed(SimilarRequest, {"item_id": item_id, "k": k}))
        )

    @app.get("/explain", responses=_ERRORS)
    async def explain(user_id: str, item_id: str | None = None) -> Response:
        """Why an item is in the user's list, or which stage lost it."""
        return respond("/explain", lambda: service.explain(user_id, item_id))

    @app.post("/explain", responses=_ERRORS, openapi_extra=_body(ExplainRequest))
    async def explain_request(request: Request) -> Response:
        """The same for any request that /recommend takes."""
        body = await _read(request)
        return respond("/explain", lambda: service.explain(**dict(_message(ExplainRequest, body))))

    @app.put("/availability", responses=_ERRORS, openapi_extra=_body(AvailabilityRequest))
    async def availability(request: Request) -> Response:
        """Withdraw items from every list, or restore them, without retraining."""
        body = await _read(request)

        def update() -> dict[str, int]:
            changes = dict(_message(AvailabilityRequest, body))
            service.set_availability(**changes)
            return {name: len(ids) for name, ids in changes.items()}

        return respond("/availability", update)

    @app.get("/health")
    async def health() -> Response:
        """The release being served, and its age."""
        return respond("/health", service.health)

    @app.get("/metrics")
    async def metrics() -> Response:
        """Prometheus metrics of all workers."""
        scraped = CollectorRegistry()
        shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
        scraped.register(multiprocess.MultiProcessCollector(None) if shared else registry)
        scraped.register(_ReleaseAge(service))
        return Response(generate_latest(scraped), media_type=CONTENT_TYPE_LATEST)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse("docs")

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(_: Request, errors: RequestValidationError) -> Response:
        error = errors.errors()[0]
        field = error["loc"][-1]
        return JSONResponse({"field": field, "detail": f"{field}: {error['msg']}"}, 422)

    return app


class _ReleaseAge(Collector):
    def __init__(self, service: Service) -> None:
        self._service = service

    def collect(self) -> list[GaugeMetricFamily]:
        health = self._service.health()
        gauge = GaugeMetricFamily(
            "recsys_release_age_seconds", "Age of the release being served.", labels=["release"]
        )
        gauge.add_metric([health["release"]], health["age_seconds"])
        return [gauge]


async def _read(request: Request) -> bytes:
    """The body, given up as soon as it passes the limit."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            break
    return bytes(body)


def _message(kind: type[BaseModel], body: bytes) -> Any:
    if len(body) > MAX_BODY_BYTES:
        raise RequestError("body", f"larger than the limit of {MAX_BODY_BYTES:,} bytes", 413)
    return parsed(kind, body)


def _body(kind: type[BaseModel]) -> dict[str, Any]:
    """OpenAPI's description of a body that we parse ourselves, in one pass and under a limit."""
    schema = kind.model_json_schema()
    parts = schema.pop("$defs", {})
    for field in schema["properties"].values():
        if reference := field.get("items", {}).get("$ref"):
            field["items"] = parts[reference.rpartition("/")[2]]
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}
