import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from recsys.base.errors import InputError


def log_of(*times):
    return "user_id\titem_id\ttimestamp\n" + "".join(f"1\t2\t{time}\n" for time in times)


def micros(*moments):
    return [pd.Timestamp(moment, tz="UTC").value // 1000 for moment in moments]


@pytest.mark.parametrize(
    ("spelled", "time_format", "utc"),
    [
        ("2024-03-25", None, "2024-03-24 23:00"),
        ("2024-07-25T13:05:07", None, "2024-07-25 11:05:07"),
        ("2024-07-25T13:05:07.123456Z", None, "2024-07-25 13:05:07.123456"),
        ("2024-07-25 13:05:07 -0330", None, "2024-07-25 16:35:07"),
        ("2024-07-25 13:05:07.5 UTC", None, "2024-07-25 13:05:07.5"),
        ("2024-03-31 02:30:00", None, "2024-03-31 01:30"),
        ("2024-10-27 02:30:00", None, "2024-10-27 00:30"),
        ("1709251200", None, "2024-03-01"),
        ("1709251200.277", None, "2024-03-01 00:00:00.277"),
        ("1709251200123", None, "2024-03-01 00:00:00.123"),
        ("1709251200123456789", None, "2024-03-01 00:00:00.123456"),
        ("20240325", None, "2024-03-24 23:00"),
        ("20240325130507", None, "2024-03-25 12:05:07"),
        ("25.03.2024 9:05", None, "2024-03-25 08:05"),
        ("3/25/24 12:05 AM", None, "2024-03-24 23:05"),
        ("Mon, 25 Mar 2024 13:05:07 GMT", None, "2024-03-25 13:05:07"),
        ("March 2nd, 2024 1:05 pm", None, "2024-03-02 12:05"),
        ("01/02/2024", "day_first", "2024-01-31 23:00"),
        ("01/02/2024", "month_first", "2024-01-01 23:00"),
        ("45376.5", "excel", "2024-03-25 11:00"),
        ("86400", "epoch_s", "1970-01-02"),
        ("25/Mar/2024:13:05 +0200", "%d/%b/%Y:%H:%M %z", "2024-03-25 11:05"),
    ],
)
def test_spellings(spelled, time_format, utc, read):
    dataset = read(log_of(spelled, ""), timezone="Europe/Paris", time_format=time_format)
    assert list(dataset.events.times) == micros(utc)
    assert dataset.dirt == {"events dropped: no timestamp": 1}


@pytest.mark.parametrize("seed", range(3))
def test_random_times_survive_a_mix_of_spellings(seed, read):
    rng = np.random.default_rng(seed)
    seconds = np.sort(rng.integers(1_680_000_000, 1_698_000_000, 300))
    moments = pd.to_datetime(seconds, unit="s", utc=True).tz_convert("America/St_Johns")
    patterns = ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S%z", "%m/%d/%Y %I:%M:%S %p", "%d %b %Y %T"]
    spelled = [moment.strftime(rng.choice(patterns)) for moment in moments]
    times = read(log_of(*spelled), timezone="America/St_Johns").events.times
    assert np.array_equal(times, seconds * 10**6)


def test_a_later_file_settles_the_order_of_day_and_month(write, read):
    first = write("log/a.csv", log_of("01/02/2024"))
    with pytest.raises(InputError, match=r"'01/02/2024' is ambiguous; set data\.time_format"):
        read(first.parent)
    write("log/b.csv", log_of("13/02/2024"))
    assert list(read(first.parent).events.times) == micros("2024-02-01", "2024-02-13")


@pytest.mark.parametrize(
    ("times", "time_format", "cause"),
    [
        (["13/02/2024", "02/13/2024"], None, "is not a time"),
        (["2024-02-30"], None, "'2024-02-30' is not a time"),
        (["2024-02-01 25:00"], None, "is not a time"),
        (["08-29"], None, "with a year"),
        (["24/03/01"], None, "ambiguous"),
        (["526309"], None, "too small"),
        (["1.70925E+12"], None, "lost digits"),
        (["1709251200123"], "epoch_s", "thousands of years"),
        (["1e308"], "epoch_s", "lost digits"),
        (["9" * 30], None, "thousands of years"),
        (["01.02.24"], "%d.%m.%Y", "does not fit"),
        (["2024"], "%Y %Q", "%Q"),
    ],
)
def test_refusals_name_the_setting_or_the_mend(times, time_format, cause, read):
    with pytest.raises(InputError, match=f"events.csv: column 'timestamp': .*{cause}"):
        read(log_of(*times), time_format=time_format)


def test_a_zone_s_older_name(read):
    times = read(log_of("2024-07-01 08:00"), timezone="US/Eastern").events.times
    assert list(times) == micros("2024-07-01 12:00")


def test_stray_times_are_left_for_the_gates(read):
    times = read(log_of(0, 1709251200, 1709251201000)).events.times
    assert list(times) == micros("1970-01-01", "2024-03-01", "2024-03-01 00:00:01")


def test_the_machine_s_zone_plays_no_part(write):
    script = (
        "import sys; from recsys.config.data import DataSettings as Settings;"
        "from recsys.ingest import read_dataset;"
        "derived = {'timestamp': 'timestamp::TIMESTAMPTZ'};"
        "print(read_dataset(Settings(events=sys.argv[1], derived=derived)).events.times[0])"
    )
    command = [sys.executable, "-c", script, write("a.csv", log_of("2024-03-01 10:00:00"))]
    printed = subprocess.check_output(command, env={"TZ": "Asia/Tokyo"})
    assert [int(printed)] == micros("2024-03-01 10:00")
