"""The contact, category and location features of team AmazMe's Avito 2025 solution."""

from collections.abc import Iterator

import numpy as np

from recsys.base.ids import ABSENT
from recsys.base.tables import Column, Feature
from recsys.features.facts import Facts
from recsys.features.families import Family
from recsys.features.label_counts import label_count_columns
from recsys.features.pairs import Pairs
from recsys.history.contacts import count_users, smoothed_ratio
from recsys.log.events import Coded

_LISTINGS = "listings_by_location"


def _pair(name: str, description: str) -> Feature:
    return Feature(name, description, nulls="any")


_EVENTS = _pair("history_events", "Events in the user's history")
_CONTACTS = _pair("history_contacts", "Contacts in the user's history")
_OTHERS = _pair("history_others", "Other events in the user's history")
_RATIO = _pair("history_contact_ratio", "The user's contacts over their other events")
_PRODUCTS = {
    entity: _pair(f"user_{entity}_ratio_product", f"The user's contact ratio times the {entity}'s")
    for entity in ("item", "category")
}
_IN_CATEGORY = [
    _pair(f"user_category_{name}", f"{meaning} in the item's category, or 0")
    for name, meaning in [
        ("event_total", "The user's events"),
        ("event_share", "The share of the user's events"),
        ("contacts", "The user's contacts"),
        ("contact_rate", "The user's contacts over their events"),
        ("contact_share", "The share of the user's contacts"),
    ]
]
_LAST = {
    which: (
        Feature(
            f"last_{which}_category",
            f"The category that the user last {verb}",
            nulls="any",
            role="category",
        ),
        _pair(f"is_last_{which}_category", f"Whether the item is in the category last {which}"),
    )
    for which, verb in (("seen", "saw"), ("contacted", "contacted"))
}
_LOCAL = _pair("listings_in_user_location", "Listings of the item in the user's commonest location")


class AmazMe(Family):
    """Contact features need event types, and are left out of a log that has none."""

    def entity_columns(self, facts: Facts, entity: str) -> Iterator[Column]:
        if entity in ("item", "category") and facts.rules.has_event_types:
            yield from _contact_statistics(facts, entity)
        listings = facts.past.listings
        if entity == "item" and listings is not None and "location_id" in listings.schema.names:
            items, locations = facts.past.items, Coded.of(listings["location_id"])
            description = "Listings of the item by location"
            yield from label_count_columns(
                _LISTINGS, description, items.codes(listings["item_id"]), locations, len(items)
            )

    def pair_columns(self, pairs: Pairs) -> Iterator[Column]:
        side, (items, owners) = pairs.item_side, (pairs.candidates.items, pairs.candidates.owners)
        is_contact = pairs.rules.is_contact[pairs.histories.kinds]
        events, contacts = pairs.count(), pairs.count(is_contact)
        yield _EVENTS, events
        if pairs.rules.has_event_types:
            ratio = _ratio(contacts, events - contacts)
            yield from ((_CONTACTS, contacts), (_OTHERS, events - contacts), (_RATIO, ratio))
            for entity, feature in _PRODUCTS.items():
                if entity in side.columns:
                    yield feature, ratio * side.column(entity, "contact_ratio_by_events", items)
        if "category" in side.groups:
            yield from _category_columns(pairs, is_contact, events, contacts)
        if _LISTINGS in side.label_counts and "location_id" in pairs.users.schema.names:
            local = side.label_counts[_LISTINGS].lookup(items, owners, pairs.users["location_id"])
            yield _LOCAL, np.fmax(local, 0)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Of counts; 0 where the denominator is."""
    return part / np.maximum(whole, 1) * (whole > 0)


def _contact_statistics(facts: Facts, entity: str) -> Iterator[Column]:
    is_contact = facts.rules.is_contact[facts.events.kinds]
    by_events = facts.count(entity, is_contact), facts.count(entity, ~is_contact)
    by_users = count_users(facts.past, facts.of_items(entity), len(facts.ids(entity)))
    for unit, (contacts, others) in {"events": by_events, "users": by_users}.items():
        counted = "counted in " + ("events" if unit == "events" else "distinct users")
        yield Feature(f"contacts_by_{unit}", f"Contacts, {counted}", nulls="never"), contacts
        yield Feature(f"others_by_{unit}", f"Other events, {counted}", nulls="never"), others
        ratio = Feature(
            f"contact_ratio_by_{unit}", f"Contacts over other events, {counted}", nulls="never"
        )
        yield ratio, _ratio(contacts, others)
    smoothed = Feature(
        "contact_ratio_smoothed", "The ratio by users, under the contact prior", nulls="never"
    )
    yield smoothed, smoothed_ratio(*by_users, facts.rules.settings)


def _category_columns(
    pairs: Pairs, is_contact: np.ndarray, all_events: np.ndarray, all_contacts: np.ndarray
) -> Iterator[Column]:
    side, activity, typed = pairs.item_side, pairs.activity("category"), pairs.rules.has_event_types
    events, contacts = np.fmax(activity.events, 0), np.fmax(activity.contacts, 0)
    values = [events, _ratio(events, all_events)]
    if typed:
        values += [contacts, _ratio(contacts, events), _ratio(contacts, all_contacts)]
    yield from zip(_IN_CATEGORY, values, strict=False)
    visited = side.rows("category", pairs.histories.items)
    own = side.rows("category", pairs.candidates.items)
    for which, (category, is_same) in _LAST.items():
        if which == "seen" or typed:
            counted = (visited >= 0) if which == "seen" else (visited >= 0) & is_contact
            last = pairs.latest(visited, counted, ABSENT)
            yield category, side.category_numbers[last]
            yield is_same, (last == own) & (last >= 0)
