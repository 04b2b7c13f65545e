"""Thresholds of the data gates."""

from recsys.config.section import Section


class CheckSettings(Section):
    pass
