from datetime import timedelta

import pandas as pd
import pyarrow as pa
import pytest

from recsys.config.loading import load_config, make_config
from recsys.log.calendar import to_micros
from recsys.log.cutoffs import plan_cutoffs
from recsys.log.events import EventLog
from tests.support.logs import day, random_events


def test_flags_beat_the_file_which_beats_the_preset(tmp_path):
    path = tmp_path / "recsys.toml"
    text = 'preset = "amazme"\n[data]\nevents = "log.csv"\n'
    text += '[task]\ncutoff = 2024-01-01\nhorizon = "2w"\n'
    path.write_text(text + "[selection]\nfeatures = 5\n", "utf-8-sig")
    config = load_config(path, {"preset": "qdu", "task": {"cutoff": "2024-02-02"}})
    assert (config.selection.features, config.selection.max_p_value) == (5, 0.05)
    assert (config.task.cutoff.month, config.task.horizon) == (2, timedelta(days=14))
    assert config.data.events == tmp_path / "log.csv"


def plan(live, **settings):
    log = EventLog.from_table(pa.table(random_events(days=60)))
    return plan_cutoffs(log, live, make_config(settings)).training


def test_training_cutoffs_lie_on_a_grid_that_tomorrow_shares():
    plans = [plan(day(n), task={"horizon": "7d"}, training={"cutoffs": 3}) for n in range(45, 53)]
    assert plans[:7] == [(day(24), day(31), day(38))] * 7
    assert plans[7] == (day(31), day(38), day(45))


@pytest.mark.parametrize("timezone", ["Europe/Berlin", "Australia/Sydney"])
def test_cutoffs_stay_at_midnight_across_daylight_saving(timezone):
    days = pd.date_range("2024-03-29", "2024-04-09", tz=timezone)
    found = plan(to_micros(days[-1]), data={"timezone": timezone}, training={"cutoffs": 11})
    assert found == tuple(map(to_micros, days[:-1]))
