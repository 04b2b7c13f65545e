"""How often interest in an item turns into a contact, smoothed so that few users cannot sway it."""

import numpy as np

from recsys.config.task import HistorySettings
from recsys.history.past import Past
from recsys.history.views import distinct_items


def count_users(past: Past, groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Distinct users with a contact, and with another event, in each of `count` groups.

    `groups` gives each item's group, or ABSENT. One user can count on both sides.
    """
    histories = past.log.histories
    group, is_contact = groups[histories.items], past.rules.is_contact[histories.kinds]

    def users(events: np.ndarray) -> np.ndarray:
        events = events & (group >= 0)
        pairs = distinct_items(histories.owners[events], group[events], len(histories))
        return np.bincount(pairs.items, minlength=count)

    return users(is_contact), users(~is_contact)


def smoothed_ratio(
    contacts: np.ndarray, others: np.ndarray, settings: HistorySettings
) -> np.ndarray:
    """Contacts over other events under the prior; 1 throughout where the log lacks either kind."""
    if not (contacts.any() and others.any()):
        return np.ones(len(contacts))
    if settings.contact_prior == "additive":
        return (contacts + 1) / (others + 2)
    strength = settings.contact_prior_strength
    if settings.contact_prior == "adaptive":
        strength = others[contacts + others > 0].mean()
    return (strength * contacts.sum() / others.sum() + contacts) / (strength + others)
