"""`recsys serve`."""

import json
import os
import signal
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from dagster_project.cli.options import (
    WORKSPACE,
    Host,
    Port,
    ReleaseId,
    Workspace,
    refuse_busy_port,
)


def serve(
    workspace: Workspace = WORKSPACE,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Processes; one for each core.")] = 1,
    release: ReleaseId = None,
    log: Annotated[
        Path | None, typer.Option(help="Append what is served to this JSON Lines file.")
    ] = None,
) -> None:
    """Serve recommendations over HTTP, following each publish and rollback."""
    from recsys.workspace.releases import open_release

    refuse_busy_port(host, port)
    open_release(workspace, release)  # A wrong name fails before the slow imports.
    # uvicorn stops and then repeats the signal, which would leave the folder below behind.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="recsys-metrics-") as metrics:
        # Feast reads the second name, and would make a folder of its own in each worker.
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = os.environ["PROMETHEUS_MULTIPROCESS_DIR"] = metrics

        import uvicorn

        from feature_repo.serving import OPTIONS_VARIABLE, create_app, open_service

        given: dict[str, Any] = {
            "workspace": str(workspace.absolute()),
            "release": release,
            "log": log and str(log),
        }
        os.environ[OPTIONS_VARIABLE] = json.dumps(given)
        if workers > 1:
            open_service(**given)  # A fault is one line here, not a stack in each worker.
        app = "feature_repo.serving:create_app" if workers > 1 else create_app()
        print(f"Serving on http://{host}:{port}, with docs at /docs. Ctrl-C stops it.", flush=True)
        uvicorn.run(
            app,
            factory=workers > 1,
            host=host,
            port=port,
            workers=workers,
            log_level="warning",
            timeout_worker_healthcheck=120,
        )
