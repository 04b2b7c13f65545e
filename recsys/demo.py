"""A small, seeded marketplace, with enough structure for the rankers to beat popularity."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

_START = np.datetime64("2024-05-01T00:00:00", "s")
_DAY = 86_400
_CATEGORIES = (
    "bikes",
    "books",
    "cameras",
    "furniture",
    "garden",
    "laptops",
    "music",
    "phones",
    "shoes",
    "tools",
    "toys",
    "watches",
)
_TOPICS = 5 * len(_CATEGORIES)
_LOCATIONS = 8
_BEHAVIOURS = ("pv", "fav", "cart", "buy")

CONFIG = """\
# A synthetic marketplace, written by `recsys demo`.
[data]
events = "demo-data/events.parquet"
items = "demo-data/items.parquet"
users = "demo-data/users.parquet"
timezone = "UTC"

[task]
horizon = "1d"
k = 20

[history]
contact_events = ["cart", "buy"]
"""


def marketplace(
    users: int = 1200, items: int = 1800, days: int = 12, seed: int = 0
) -> dict[str, pa.Table]:
    """The tables "events", "items" and "users".

    Each user has three topics and a home town. Items of a topic share a category and a few shops
    and brands, come in nodes of about three listings, and each has a spell of extra attention.
    """
    rng = np.random.default_rng(seed)
    topic = np.arange(items) % _TOPICS
    place, appeal = rng.integers(_LOCATIONS, size=items), rng.lognormal(0, 1, items)
    peak, sells = rng.uniform(-2, days + 2, items), rng.beta(2, 8, items)
    catalogue = {
        "item_id": 10_000 + rng.permutation(items),
        "category_id": np.array(_CATEGORIES)[topic // 5],
        "shop_id": (topic * 2 + rng.integers(4, size=items)) % (2 * _TOPICS),
        "brand_id": topic // 2 + rng.integers(3, size=items),
        "node_id": topic + _TOPICS * (np.arange(items) // (3 * _TOPICS)),
        "location_id": place,
        "price": np.round(rng.lognormal(3.5, 0.8, items) / (0.5 + sells), 2),
    }
    sex, age = rng.integers(2, size=users), rng.integers(18, 70, users)
    profiles = {
        "user_id": np.arange(1, users + 1),
        "sex": sex,
        "age": age,
        "ability": rng.integers(1, 10, users),
    }
    leaning = (sex * _TOPICS // 2 + age // 4)[:, np.newaxis]
    interests = (leaning + rng.integers(_TOPICS // 2, size=(users, 3))) % _TOPICS
    home, activity = rng.integers(_LOCATIONS, size=users), rng.lognormal(0, 0.7, users)

    def one_day(day: int) -> pa.Table:
        visitors = rng.choice(users, users // 2, p=activity / activity.sum())
        wanted = interests[visitors, rng.choice(3, len(visitors), p=[0.6, 0.25, 0.15])]
        wanted = np.where(
            rng.random(len(visitors)) < 0.15, rng.integers(_TOPICS, size=len(visitors)), wanted
        )
        visit = np.arange(len(visitors)).repeat(1 + rng.poisson(2.5, len(visitors)))
        user = visitors[visit]
        shelf = wanted[visit, np.newaxis] + _TOPICS * np.arange(items // _TOPICS)
        pull = appeal * (1 + 4 * np.exp(-(((day - peak) / 2) ** 2)))
        chances = pull[shelf] * np.where(place[shelf] == home[user, np.newaxis], 3, 1)
        item = shelf[
            np.arange(len(visit)), (np.log(chances) + rng.gumbel(size=shelf.shape)).argmax(axis=1)
        ]
        behaviour = np.where(
            rng.random(len(visit)) < sells[item], rng.integers(1, 4, len(visit)), 0
        )
        second = rng.integers(_DAY - 600, size=len(visitors))[visit] + rng.integers(
            600, size=len(visit)
        )
        return pa.table(
            {
                "user_id": profiles["user_id"][user],
                "item_id": catalogue["item_id"][item],
                "event_type": np.array(_BEHAVIOURS)[behaviour],
                "timestamp": pa.array(_START + day * _DAY + second, pa.timestamp("s", "UTC")),
                "location_id": place[item],
            }
        )

    events = pa.concat_tables(one_day(day) for day in range(days)).sort_by("timestamp")
    return {"events": events, "items": pa.table(catalogue), "users": pa.table(profiles)}


def write_demo(folder: Path, tables: dict[str, pa.Table]) -> Path:
    """Write the tables and a config for them, and give the config's path."""
    (folder / "demo-data").mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        pq.write_table(table, folder / "demo-data" / f"{name}.parquet")
    (folder / "recsys.toml").write_text(CONFIG, encoding="utf-8")
    return folder / "recsys.toml"
