"""Settings: their sections, the presets, and reading them from a file."""

from typing import Any

from pydantic import Field, PositiveInt

from recsys.config.checks import CheckSettings
from recsys.config.data import DataSettings
from recsys.config.operations import ClusterSettings, ReleaseSettings
from recsys.config.ranking import (
    BlendSettings,
    CatBoostSettings,
    FeatureSettings,
    LightGBMSettings,
    RetrievalSettings,
    SelectionSettings,
    TrainingSettings,
)
from recsys.config.section import Section
from recsys.config.stores import StoreSettings
from recsys.config.task import HistorySettings, TaskSettings

# Where and how fast a run goes.
MACHINE_SETTINGS = {"threads", "preflight", "cluster"}
# How data is read, judged and kept. Given the same snapshots, they change no list.
OPERATING_SETTINGS = {"data", "checks", "releases"}


class Config(Section):
    preset: str = "default"
    """The bundle of settings that the others start from: default, fast, qdu or amazme."""
    seed: int = Field(0, ge=0, lt=2**31)
    """With the thread count, this fixes every result."""
    threads: PositiveInt | None = None
    """Bounds the kernels, BLAS, Arrow, DuckDB and the boosters: by default, all cores."""
    preflight: bool = True
    """Whether a run refuses to start without the memory and disk that it expects to need."""
    data: DataSettings = DataSettings()
    task: TaskSettings = TaskSettings()
    history: HistorySettings = HistorySettings()
    retrievers: dict[str, dict[str, Any]] = {}
    """Retrievers by name, each with the settings of its `type`."""
    retrieval: RetrievalSettings = RetrievalSettings()
    features: FeatureSettings = FeatureSettings()
    training: TrainingSettings = TrainingSettings()
    selection: SelectionSettings = SelectionSettings()
    lightgbm: LightGBMSettings = LightGBMSettings()
    catboost: CatBoostSettings = CatBoostSettings()
    blend: BlendSettings = BlendSettings()
    checks: CheckSettings = CheckSettings()
    stores: StoreSettings = StoreSettings()
    releases: ReleaseSettings = ReleaseSettings()
    cluster: ClusterSettings = ClusterSettings()
