"""Presets are only bundles of settings, and each runs on any log."""

from typing import Any

_VIEWS = ["count", "contact", "time_decay", "position_decay", "click_days", "contact_days"]
_SASREC = {"type": "sasrec", "max_items": 30_000, "learning_rate": 0.003, "max_events": 2_000_000}

PRESETS: dict[str, dict[str, Any]] = {
    "default": {
        "history": {"max_items": 400},
        "retrievers": {
            "spectral": {},
            "item_cf": {"combine": "sum", "neighbours": 200},
            "covisit": {
                "type": "item_cf",
                "together": "visit",
                "combine": "sum",
                "neighbours": 100,
            },
            "linear": {
                "views": ["weight", "count", "position_decay"],
                "regularization": 150.0,
                "dropout": 0.5,
                "item_exponent": 0.1,
                "trend": 0.7,
                "user_exponent": 0.3,
            },
            "popular": {},
            "trending": {"type": "popular", "half_life": 1 / 24},
            "category_rule": {"half_life": 0.5},
            "line_rule": {},
            "newest": {},
            "repeat": {},
        },
        "retrieval": {"shares": "measured"},
        "training": {
            "cutoffs": 6,
            "max_events": 200_000_000,
            "users": 20_000,
            "target_weighting": 0.5,
        },
        "lightgbm": {
            "early_stopping": 50,
            "leaves": 24,
            "parameters": {"feature_fraction": 0.3, "lambda_l2": 30.0},
        },
        "catboost": {
            "early_stopping": 50,
            "learning_rate": 0.08,
            "depth": 6,
            "parameters": {"rsm": 0.3, "l2_leaf_reg": 30.0},
        },
        "blend": {"weights": "measured"},
    },
    "fast": {
        "history": {"max_items": 100, "stored_views": []},
        "retrievers": {
            "spectral": {"width": 96},
            "item_cf": {"together": "visit", "combine": "sum", "neighbours": 50, "share": 0.25},
            "trending": {"type": "popular", "half_life": 1 / 24, "share": 0.25},
        },
        "retrieval": {"candidates": 100},
        "features": {"families": ["trends"]},
        "training": {"cutoffs": 2, "users": 10_000, "evaluation_users": 2000},
        "lightgbm": {"trees": 50, "learning_rate": 0.1, "leaves": 12},
        "catboost": {"trees": 50, "learning_rate": 0.15},
    },
    "qdu": {
        "history": {"recency": "script"},
        "retrievers": {"item_cf": {"similarity": "weighted", "combine": "max"}},
        "retrieval": {"candidates": 300, "ranks": False},
        "features": {"families": ["qdu"]},
        "selection": {"max_p_value": 0.05, "features": 36},
        "lightgbm": {"leaves": 20, "parameters": {"max_depth": 6, "min_sum_hessian_in_leaf": 1.0}},
        "blend": {"lightgbm_exponent": 0.48},
    },
    "amazme": {
        "data": {"nodes": "auto"},
        "history": {"stored_views": []},
        "retrievers": {
            "rdlae": {
                "type": "linear",
                "max_items": 30_000,
                "regularization": 500.0,
                "dropout": 0.7,
                "diagonal": 0.1,
                "contact_boost": 2.0,
                "contact_weighting": "input",
                "views": _VIEWS,
            },
            "ease_dan": {
                "type": "linear",
                "max_items": 30_000,
                "regularization": 10.0,
                "dropout": 0.05,
                "item_exponent": 0.05,
                "user_exponent": 0.95,
            },
            "sasrec": _SASREC | {"contact_weight": 0.5, "barlow_twins": 0.2},
            "category_sasrec": _SASREC | {"sequence": "category", "share": 0.25},
            # Only for the neighbour index that Feast and the server offer.
            "item_cf": {"share": 0.0, "ranked": False},
        },
        "features": {"families": ["amazme"]},
        "training": {"cutoffs": 2, "positives_per_user": 10, "negatives_per_user": 30, "folds": 5},
        "lightgbm": {"objective": "lambdarank", "trees": 150},
        "catboost": {"objective": "YetiRank", "trees": 200, "depth": 6},
    },
}
