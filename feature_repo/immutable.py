"""What keeps Feast's own commands from changing a release, whichever stores it uses.

Unguarded, `feast apply` in a folder with no Python files empties the registry, `teardown`
deletes the keys in Redis, and `materialize` brings back entities that have dropped out.
"""

import logging
from pathlib import Path
from typing import Any, NoReturn

from feast.errors import FeastError
from feast.infra.passthrough_provider import PassthroughProvider
from feast.infra.registry.registry_store import RegistryStore
from feast.protos.feast.core.Registry_pb2 import Registry
from feast.repo_config import RegistryConfig

from recsys.base.errors import InputError


class ReadOnlyError(InputError, FeastError):
    def __init__(self, action: str) -> None:
        super().__init__(
            f"cannot {action}: a release's features never change. `recsys run` publishes new "
            "ones, and docs/platform.md shows how to use them in a Feast repo of your own"
        )


class ReleaseRegistryStore(RegistryStore):
    """Reads the registry once, through the link `live` too, and keeps changes in memory.

    Sources are stored relative to the release, so that it can be moved. They are made absolute
    here, because Feast's DuckDB store would look for them in the working directory.
    """

    def __init__(self, registry_config: RegistryConfig, repo_path: Path) -> None:
        repo = repo_path.resolve()
        self._registry = Registry.FromString((repo / registry_config.path).read_bytes())
        sources = [view.spec.batch_source for view in self._registry.feature_views]
        for source in [*sources, *self._registry.data_sources]:
            source.file_options.uri = str(repo / source.file_options.uri)

    def get_registry_proto(self) -> Registry:
        return Registry.FromString(self._registry.SerializeToString())

    def update_registry_proto(self, registry_proto: Registry) -> None:
        logging.getLogger(__name__).warning(
            "A release's registry is never rewritten: changes last only as long as this store."
        )
        self._registry.CopyFrom(registry_proto)

    def teardown(self) -> None:
        raise ReadOnlyError("delete the registry")


class ReleaseProvider(PassthroughProvider):
    """Feast's usual provider, less everything that writes."""

    def update_infra(self, *arguments: Any, partial: bool, **changes: Any) -> None:  # type: ignore[override]
        if not partial:
            raise ReadOnlyError("replace the definitions")

    def teardown_infra(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ReadOnlyError("tear down")

    def materialize_single_feature_view(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ReadOnlyError("materialize (publishing has loaded the online store)")

    def online_write_batch(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ReadOnlyError("write to the online store")

    async def online_write_batch_async(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ReadOnlyError("write to the online store")

    def offline_write_batch(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ReadOnlyError("write to the offline store")
