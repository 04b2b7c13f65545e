"""Recommendations from whichever release is live."""

import json
import logging
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ValidationError

from recsys.base.errors import InputError, RecsysError
from recsys.base.ids import AnyIds, distinct_ids
from recsys.base.ragged import ItemLists
from recsys.features.source import FeatureSource
from recsys.lists.availability import AvailabilityUpdates
from recsys.log.calendar import SECOND, to_datetime
from recsys.serving.loaded import LoadedRelease
from recsys.serving.messages import (
    AvailabilityRequest,
    ExplainRequest,
    RecommendRequest,
    RequestError,
    SimilarRequest,
)
from recsys.workspace.release import Release, is_release
from recsys.workspace.releases import Releases, open_release

Message = TypeVar("Message", bound=BaseModel)

# The request that notices a new release waits this long for it; others use the old one meanwhile.
_SWITCH_SECONDS = 1.0
_RETRY_SECONDS = 10.0
_logger = logging.getLogger("recsys")


@dataclass(frozen=True)
class _State:
    """A request takes this once, so that it never mixes two releases."""

    loaded: LoadedRelease
    available: np.ndarray
    updates_version: Any


class Service:
    """Thread-safe. `workspace` may also be the folder of one release, copied anywhere."""

    def __init__(
        self,
        workspace: Path,
        open_source: Callable[[Path], FeatureSource],
        release: str | None = None,
        log: Path | None = None,
    ) -> None:
        self._open_source, self._releases = open_source, Releases(workspace)
        self._updates = AvailabilityUpdates(workspace)
        self._is_bare = is_release(workspace)
        self._follows_live = not (release or self._is_bare)
        self._switching, self._problem, self._retry = threading.Lock(), "", ("", 0.0)
        self._log = log and _appender(log)
        self._state = self._with_availability(self._load(open_release(workspace, release)))

    def recommend(
        self, user_id: int | str | None = None, k: int | None = None, **options: Any
    ) -> dict[str, Any]:
        """Takes the fields of `POST /recommend`, and gives its answer."""
        return self.answer(parsed(RecommendRequest, {"user_id": user_id, "k": k, **options}))

    def similar(self, item_id: int | str, k: int | None = None) -> dict[str, Any]:
        return self.answer(parsed(SimilarRequest, {"item_id": item_id, "k": k}))

    def explain(
        self, user_id: int | str | None, item_id: int | str | None = None, **options: Any
    ) -> dict[str, Any]:
        """Takes the fields of `POST /explain`, and gives its answer."""
        request = parsed(ExplainRequest, {"user_id": user_id, "item_id": item_id, **options})
        state = self._current()
        return state.loaded.explain(request, state.available)

    def lists(self, users: AnyIds | None = None) -> Iterator[pa.RecordBatch]:
        """Batches of `user_id, item_id, rank, score`, for these users or else for everyone."""
        state = self._current()
        return state.loaded.lists(None if users is None else distinct_ids(users), state.available)

    def answer(self, request: RecommendRequest | SimilarRequest) -> dict[str, Any]:
        state = self._current()
        if isinstance(request, RecommendRequest):
            found = state.loaded.recommend(request, state.available)
        else:
            found = state.loaded.similar(request, state.available)
        response = _response(state.loaded, found)
        if self._log:
            self._log(
                {
                    "time": time.time(),
                    "request": request.model_dump(exclude_defaults=True),
                    **response,
                }
            )
        return response

    def set_availability(self, **changes: Any) -> None:
        """Takes lists of `unavailable` and `available` ids. They count from the next request."""
        request = parsed(AvailabilityRequest, changes)
        if self._is_bare:
            raise RequestError(
                "unavailable",
                "a release cannot change; serve it from a workspace to update it",
                409,
            )
        self._updates.update(request.unavailable, request.available)

    def health(self) -> dict[str, Any]:
        release, now = self._current().loaded.release, time.time()
        return {
            "status": "degraded" if self._problem else "ok",
            "release": release.id,
            "cutoff": to_datetime(release.cutoff).isoformat(),
            "age_seconds": round(now - release.summary["created"]),
            "stale": now - release.summary["created"]
            > release.config.releases.max_age.total_seconds(),
            "data_age_seconds": round(now - release.cutoff / SECOND),
        } | ({"problem": self._problem} if self._problem else {})

    def _current(self) -> _State:
        live = self._releases.live if self._follows_live else None
        if live is None or live == self._state.loaded.release.id:
            self._problem = ""
        elif (
            live != self._retry[0] or time.monotonic() > self._retry[1]
        ) and self._switching.acquire(blocking=False):
            switch = threading.Thread(target=self._switch, args=(live,), daemon=True)
            switch.start()
            switch.join(_SWITCH_SECONDS)
        state = self._state
        if state.updates_version != self._updates.version():
            fresh = self._with_availability(state.loaded, state.available)
            if self._state is state:
                self._state = fresh
            return fresh
        return state

    def _switch(self, name: str) -> None:
        try:
            self._state = self._with_availability(self._load(self._releases.open(name)))
            self._problem = ""
        except Exception as error:  # Whatever is wrong with the new release, the old one serves on.
            self._problem = f"release {name} is live but cannot be loaded: {error}"
            self._retry = (name, time.monotonic() + _RETRY_SECONDS)
            _logger.error(self._problem)
        finally:
            self._switching.release()

    def _load(self, release: Release) -> LoadedRelease:
        return LoadedRelease(release, self._open_source(release.folder))

    def _with_availability(self, loaded: LoadedRelease, known: np.ndarray | None = None) -> _State:
        version, created = self._updates.version(), loaded.release.summary["created"]
        try:
            return _State(
                loaded, self._updates.allowed(loaded.items, loaded.unavailable, created), version
            )
        except RecsysError as error:
            if known is None:
                raise
            _logger.error(error)
            return _State(loaded, known, version)


def parsed(kind: type[Message], values: dict[str, Any] | bytes) -> Message:
    try:
        return (
            kind.model_validate_json(values)
            if isinstance(values, bytes)
            else kind.model_validate(values)
        )
    except ValidationError as errors:
        error = errors.errors()[0]
        field = ".".join(map(str, error["loc"])) or "body"
        raise RequestError(field, error["msg"].removeprefix("Value error, ")) from None


def _response(loaded: LoadedRelease, found: ItemLists) -> dict[str, Any]:
    ids = loaded.items.to_list(found.items)
    items = [
        {"item_id": item, "score": score}
        for item, score in zip(ids, found.scores.tolist(), strict=True)
    ]
    return {"release": loaded.release.id, "request_id": uuid.uuid4().hex, "items": items}


def _appender(path: Path) -> Callable[[dict[str, Any]], None]:
    """Each line is one appending write, so that workers share the file and it can be rotated."""

    def append(text: str) -> None:
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            os.write(descriptor, text.encode())
        finally:
            os.close(descriptor)

    def record(entry: dict[str, Any]) -> None:
        try:
            append(json.dumps(entry) + "\n")
        except OSError as error:
            _logger.error("%s: %s; the request was answered but not recorded", path, error.strerror)

    try:
        append("")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; name a writable file with --log") from None
    return record
