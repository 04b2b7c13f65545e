"""What each event means and weighs under the settings."""

import numpy as np

from recsys.config import Config
from recsys.history.histories import Codebook, Histories
from recsys.log.calendar import HOUR, shifted, to_micros
from recsys.log.events import UNTYPED_EVENT, among

# An old event keeps a weight that float32 products can still tell from zero.
_MAX_HALVINGS = 40.0


class EventRules:
    """The settings in the codes of one snapshot. Each `is_...` array is indexed by event kind."""

    def __init__(self, codebook: Codebook, config: Config) -> None:
        self.codebook, self.settings = codebook, config.history
        self.calendar, self.horizon = codebook.calendar, to_micros(config.task.horizon)
        types = codebook.event_types
        names = types.ids.to_pylist()
        self.has_event_types = names != [UNTYPED_EVENT]
        self.kind_weights = np.array([self.settings.weights.get(name, 1.0) for name in names])
        self.is_view = among(types, self.settings.view_events)
        self.is_purchase = among(types, self.settings.purchase_events)
        self.is_contact = among(types, self.settings.contact_events or config.task.target_events)
        self.is_excluding = among(types, config.task.exclude_seen)
        self.window_start = None
        if self.settings.window:
            calendar = self.calendar
            self.window_start = shifted(calendar.cutoff, -self.settings.window, calendar.timezone)

    def weights(self, events: Histories) -> np.ndarray:
        """Each event's behaviour weight times its recency, in float64."""
        return self.kind_weights[events.kinds] * self._recency(events.times)

    def _recency(self, times: np.ndarray) -> np.ndarray | float:
        calendar, form = self.calendar, self.settings.recency
        if form == "none":
            return 1.0
        if form == "exponential":
            halvings = (calendar.cutoff - times) / (self.settings.half_life * self.horizon)
            return np.exp2(-np.minimum(halvings, _MAX_HALVINGS))
        first = 0 if self.window_start is None else calendar.days(np.array(self.window_start))
        days, span = calendar.days(times), calendar.last_day - first
        if form == "report":
            return np.maximum(days - first, 0) / (span + 1)
        hours = np.minimum(np.maximum(times - calendar.day_starts[days], 0) // HOUR, 23)
        return np.maximum(days + hours / 24 - first, 0) / (span + 2)
