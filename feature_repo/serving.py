"""The recommendation service on Feast's online store, and the factory of the server's workers."""

import gc
import json
import os
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from feature_repo.source import FeastSource
from recsys.serving.service import Service

OPTIONS_VARIABLE = "RECSYS_SERVE"


def open_service(
    workspace: Path | str, release: str | None = None, log: Path | str | None = None
) -> Service:
    """What `recsys serve` serves. It follows the live release, unless one is named."""
    return Service(Path(workspace), FeastSource, release, Path(log) if log else None)


def create_app() -> Any:
    """For uvicorn, with the arguments of `open_service` as JSON in the environment."""
    from recsys.serving.app import create_app

    app = create_app(open_service(**json.loads(os.environ[OPTIONS_VARIABLE])))
    threadpool_limits(1)  # Workers are the server's parallelism.
    # Otherwise each full collection walks every imported object, and stalls a request.
    gc.collect()
    gc.freeze()
    gc.set_threshold(2000)
    return app
