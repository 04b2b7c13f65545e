"""Feast's entities, views and services, derived from the snapshots' own schemas."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from feast import Entity, FeatureService, FeatureView, Field, FileSource

from feature_repo.snapshots import CUTOFF_COLUMN, EXPORT_FILE, ViewSnapshots, view_snapshots
from feature_repo.values import feast_type
from recsys.base.errors import InputError
from recsys.base.tables import Feature

Services = Mapping[str, Mapping[str, Sequence[str]]]
NO_SERVICES: Services = MappingProxyType({})


def feast_objects(
    repo: Path | str, services: Services = NO_SERVICES
) -> list[Entity | FeatureView | FeatureService]:
    """A release's definitions, for a registry of your own. Their sources have absolute paths.

    `services` maps the name of each feature service to its views' feature names.
    """
    entities: dict[str, Entity] = {}
    views = {}
    for name, snapshots in view_snapshots(Path(repo).resolve()).items():
        key = snapshots.key
        entity = Entity(
            name=key.name.removesuffix("_id"),
            join_keys=[key.name],
            value_type=feast_type(key).to_value_type(),
        )
        views[name] = _view(name, entities.setdefault(key.name, entity), snapshots)
    bundles = [_service(name, wanted, views) for name, wanted in services.items()]
    return [*entities.values(), *views.values(), *bundles]


def _view(name: str, entity: Entity, snapshots: ViewSnapshots) -> FeatureView:
    export = snapshots.folder / EXPORT_FILE
    path = export if export.exists() else snapshots.folder
    features = [
        Field(name=field.name, dtype=feast_type(field), description=Feature.of(field).description)
        for field in snapshots.features
    ]
    # No TTL: none is right for uneven cutoffs, and a newer snapshot replaces an older one whole.
    return FeatureView(
        name=name,
        entities=[entity],
        schema=[Field(name=entity.join_key, dtype=feast_type(snapshots.key)), *features],
        source=FileSource(name=f"{name}_snapshots", path=str(path), timestamp_field=CUTOFF_COLUMN),
        description=snapshots.features.metadata[b"description"].decode(),
    )


def _service(
    name: str, wanted: Mapping[str, Sequence[str]], views: Mapping[str, FeatureView]
) -> FeatureService:
    known = {(view.name, field.name) for view in views.values() for field in view.features}
    for view, features in wanted.items():
        for feature in features:
            if (view, feature) not in known:
                raise InputError(
                    f"feature service {name} names {view}:{feature}, which no snapshot holds"
                )
    chosen = [views[view][list(features)] for view, features in wanted.items() if features]
    return FeatureService(name=name, features=[*chosen])
