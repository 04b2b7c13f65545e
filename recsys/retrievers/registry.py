"""From the config's `[retrievers.NAME]` tables to classes and their settings."""

import re
from dataclasses import dataclass

from recsys.base.errors import InputError
from recsys.base.plugins import find_class
from recsys.config import Config
from recsys.config.section import validated
from recsys.retrievers.contract import Retriever, RetrieverSettings

BUILT_IN = {
    "item_cf": "recsys.retrievers.item_cf:ItemCF",
    "linear": "recsys.retrievers.linear:LinearAutoencoder",
    "sansa": "recsys.retrievers.linear:Sansa",
    "elsa": "recsys.retrievers.linear:Elsa",
    "popular": "recsys.retrievers.popular:Popular",
    "newest": "recsys.retrievers.popular:Newest",
    "repeat": "recsys.retrievers.repeat:Repeat",
    "spectral": "recsys.retrievers.spectral:Spectral",
    "sasrec": "recsys.retrievers.sequence:SasRec",
    "category_rule": "recsys.retrievers.rules:CategoryRule",
    "shop_rule": "recsys.retrievers.rules:ShopRule",
    "line_rule": "recsys.retrievers.rules:LineRule",
    "qualification": "recsys.retrievers.rules:Qualification",
    "word2vec": "recsys.retrievers.word2vec:Word2Vec",
    "minhash": "recsys.retrievers.minhash:MinHash",
}


@dataclass(frozen=True)
class RetrieverSpec:
    name: str
    kind: type[Retriever]
    settings: RetrieverSettings

    @property
    def reads(self) -> tuple[str, ...]:
        return vars(self.kind).get("reads", Retriever.reads)


def configured_retrievers(config: Config) -> list[RetrieverSpec]:
    """The enabled retrievers. A table's `type` defaults to its name."""
    specs = []
    for name, table in config.retrievers.items():
        table, section = dict(table), f"retrievers.{name}"
        if not re.fullmatch(r"[a-z][a-z0-9]*(_[a-z0-9]+)*", name):
            raise InputError(f"{section}: name it with small letters, digits and underscores")
        enabled, kind_name = table.pop("enabled", True), str(table.pop("type", name))
        if not isinstance(enabled, bool):
            raise InputError(f"{section}.enabled: write true or false, without quotes")
        if enabled:
            kind = find_class(kind_name, BUILT_IN, Retriever, f"{section}.type")  # type: ignore[type-abstract]
            specs.append(RetrieverSpec(name, kind, validated(kind.Settings, table, section)))
    if not any(spec.settings.share for spec in specs):
        raise InputError("retrievers: none proposes candidates; enable one with a share above 0")
    return specs
