"""Settings of the second stage: candidates, features, training, rankers and their blend."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from recsys.config.section import Duration, Section


class RetrievalSettings(Section):
    candidates: int = Field(300, ge=1, le=5000)
    """Candidates per user, shared among the retrievers; never fewer than `task.k`."""
    shares: Literal["fixed", "measured"] = "fixed"
    """Whether each retriever's `share` stands, or follows from the extra hits that it finds."""
    ranks: bool = True
    """Give the rankers each retriever score's rank among the user's candidates too."""


class FeatureSettings(Section):
    families: tuple[str, ...] = ("qdu", "amazme", "trends", "locations", "attributes")
    """Any of qdu, amazme, trends, locations and attributes, or `module:Class` for your own."""
    profile: tuple[str, ...] | None = None
    """The columns of the users file that rankers may use: by default, all."""
    profile_buckets: dict[str, PositiveFloat] = {"age": 10.0}
    """A numeric profile column named here is divided by its width and rounded down."""
    recent_days: PositiveInt = 4
    """Length of the recent window in user-by-category, -shop and -brand counts."""


class TrainingSettings(Section):
    cutoffs: int = Field(4, ge=1, le=60)
    """Past cutoffs to learn from. The latest is first held out for evaluation."""
    every: Duration | None = None
    """Learn anew only this often, on a calendar that counts from a Monday. In between, the same
    rankers get fresh retrievers and features. By default, they learn anew every horizon."""
    max_events: PositiveInt | None = None
    """A log too large for its cutoffs to read at most this many events together gets fewer of
    them, but never under three."""
    users: PositiveInt = 30_000
    """The most users sampled at each cutoff."""
    evaluation_users: PositiveInt = 10_000
    """The most users sampled for evaluation."""
    positives_per_user: PositiveInt | None = None
    """The most positives kept for a user: by default, all."""
    negatives_per_user: PositiveInt | None = None
    """Negatives drawn for each user who has a positive. Unset, `negatives_per_positive` applies."""
    negatives_per_positive: PositiveFloat = 10.0
    """Negatives drawn for each positive, uniformly from all users' candidates."""
    max_rows: PositiveInt = 400_000
    """About the most training rows, shared equally by the cutoffs. Beyond it, users are dropped."""
    target_weighting: NonNegativeFloat = 0.0
    """A user's rows weigh 1 / targets to this power. Recall itself weighs a hit at power 1."""
    folds: int = Field(1, ge=1, le=20)
    """Above 1, users are split into folds, and the models that leave out each are averaged."""


class SelectionSettings(Section):
    max_p_value: float = Field(0.5, gt=0, le=1)
    """LightGBM does not get a feature whose Mean Variance test has a higher p-value."""
    features: PositiveInt | None = None
    """LightGBM gets this many of the rest, by importance: by default, all."""


class LightGBMSettings(Section):
    objective: Literal["binary", "lambdarank", "rank_xendcg"] = "binary"
    """A classifier, or one of the ranking objectives."""
    trees: PositiveInt = 300
    """The most boosting rounds."""
    early_stopping: PositiveInt | None = None
    """A first model stops after this many rounds without a gain on the validation rows, and the
    others take its number of rounds."""
    learning_rate: PositiveFloat = 0.04
    """Shrinkage of each tree."""
    leaves: int = Field(31, ge=2, le=255)
    """The most leaves in a tree."""
    parameters: dict[str, Any] = {}
    """Further parameters, under LightGBM's own names."""
    by_fold: tuple[dict[str, Any], ...] = ()
    """Settings of this section that differ for each fold's model, as `recsys tune` finds them."""


class CatBoostSettings(Section):
    objective: Literal["Logloss", "YetiRank", "QuerySoftMax", "QueryRMSE", "PairLogit"] = "Logloss"
    """A classifier, or one of CatBoostRanker's losses."""
    trees: PositiveInt = 300
    """The most boosting rounds."""
    early_stopping: PositiveInt | None = None
    """A first model stops after this many rounds without a gain on the validation rows, and the
    others take its number of rounds."""
    learning_rate: PositiveFloat = 0.1
    """Shrinkage of each tree."""
    depth: int = Field(5, ge=1, le=10)
    """Levels in each tree."""
    parameters: dict[str, Any] = {}
    """Further parameters, under CatBoost's own names."""
    by_fold: tuple[dict[str, Any], ...] = ()
    """Settings of this section that differ for each fold's model, as `recsys tune` finds them."""


class BlendSettings(Section):
    lightgbm_exponent: NonNegativeFloat = Field(0.5, le=1)
    """LightGBM's exponent in the geometric mean; CatBoost's is the rest of 1."""
    weights: Literal["fixed", "measured"] = "fixed"
    """If measured, the validation users choose that exponent, and how far to follow the best
    retriever's own order: all the way, unless the rankers clearly beat it."""
