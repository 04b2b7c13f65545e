import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from recsys.base.blocks import use_threads
from recsys.base.errors import InputError
from recsys.config.data import DataSettings
from recsys.ingest import input_files, read_dataset, read_user_ids, sources
from recsys.log.events import EventLog
from tests.support.logs import random_events

HEADER = "user_id,item_id,timestamp\n"
ROWS = "1,Café,2024-03-01 10:00:00\n2,007,2024-03-02 11:00:00\n"
LOG = HEADER + ROWS


def ids(dataset, name="item_id"):
    return dataset.events[name].decode().to_pylist()


SAVERS = {
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "a.parquet.gz": lambda frame, path: frame.to_parquet(path, compression="gzip"),
    "coded.pq": lambda frame, path: frame.astype({"event_type": "category"}).to_parquet(path),
    "a.csv": lambda frame, path: frame.to_csv(path),
    "a.tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "a[1].jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "a.ndjson.gz": lambda frame, path: frame.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
}


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("threads", [1, 2])
def test_every_format_gives_the_same_log(name, threads, tmp_path, read):
    frame = random_events(seed=threads, events=500).sample(frac=1, random_state=0)
    SAVERS[name](frame, tmp_path / name)
    with use_threads(threads):
        dataset = read(tmp_path / name)
    assert dataset.events.to_table() == EventLog.from_table(pa.table(frame)).to_table()
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("unit", ["s", "us"])
def test_batches_of_a_frame_join_up_and_ties_keep_their_order(unit, monkeypatch):
    monkeypatch.setattr(sources, "BATCH_ROWS", 700)
    frame = random_events(events=5000)
    ticks = np.random.default_rng(0).integers(0, 50, len(frame)) * (
        10**14 + 1 if unit == "us" else 1
    )
    frame["timestamp"] = pd.to_datetime(ticks, unit=unit, utc=True)
    log = read_dataset(DataSettings(), {"events": frame}).events
    assert log.to_table() == EventLog.from_table(pa.table(frame)).to_table()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + LOG.replace("\n", "\r\n"),
        "sep=;\n" + LOG.replace(",", ";"),
        LOG.replace(",", "|"),
        "Shop export,,\n\nSorted by,timestamp,\n" + LOG + ",,\n  \n",
        "User ID, Item-Id ,TIMESTAMP\n" + ROWS.replace(",", " , "),
        HEADER + ROWS.replace("\n", ",\n"),
        HEADER + ROWS.replace("\n", "\n" + HEADER, 1),
        LOG.replace("\n", ',"two\nlines, ""quoted"""\n'),
        LOG.encode().replace(b"\n", b",caf\xe9\n"),
    ],
)
def test_text_as_spreadsheets_and_people_save_it(text, read):
    dataset = read(text)
    assert (ids(dataset), ids(dataset, "user_id")) == (["Café", "007"], [1, 2])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_a_setting(encoding, read):
    with pytest.raises(InputError, match=r"data\.encoding"):
        read(LOG.encode(encoding))
    assert ids(read(LOG.encode(encoding), encoding=encoding)) == ["Café", "007"]


def test_a_blank_line_far_into_a_file_repeats_no_row(read):
    dataset = read(HEADER + ROWS * 100_000 + "  \n" + ROWS)
    assert len(dataset.events) == 200_002


def test_a_file_without_a_header_needs_names(read):
    with pytest.raises(InputError, match=r"no header line.*data\.header"):
        read(ROWS)
    assert ids(read(ROWS, header=["user_id", "item_id", "timestamp"])) == ["Café", "007"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xlsx", b"PK\x03\x04....", "save the sheet as CSV"),
        ("a.csv", b"", "empty"),
        ("a.csv", HEADER, "no rows"),
        ("a.csv", LOG + "3,4", "'3,4' has 2 columns, not 3"),
        ("a.csv", LOG.encode() + b"3,caf\xe9", "2 columns"),
        ("a.csv", LOG.replace("\n", ",x\n").replace("00,x", '00,"x', 1), "quote"),
        (
            "a.tsv",
            (LOG + ROWS).replace("00\n", '00,"x\n').replace("p\n", "p,note\n").replace(",", "\t"),
            "quote",
        ),
        ("a.csv", LOG.replace("item_id", "sku"), r"no column 'item_id'.*data\.columns\.item_id"),
        ("a.csv", "item_id," + HEADER + "1,1,1,2024-01-01\n", "2 columns are called"),
        ("a.csv", "user_id,item_id,month,day\n1,2,08,29\n", "no year"),
        ("a.csv.gz", gzip.compress(LOG.encode(), mtime=0)[:-20], "cannot be read"),
        ("a.parquet", b"PAR1 and no more", "cannot be read"),
        ("a.jsonl", '{"user_id": 1}\n{"user_id"', "JSON"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_cause(name, content, cause, write, read):
    with pytest.raises(InputError, match=f"{name}: .*({cause})") as refusal:
        read(write(name, content))
    assert "\n" not in str(refusal.value)


def test_a_folder_or_glob_takes_each_file_once(write, read, tmp_path):
    first = write("logs [1]/a.csv", LOG + "2,007,2024-03-02 11:00:00\n")
    lines = first.read_text(encoding="utf-8").splitlines()
    again = write("logs [1]/b.csv.gz", gzip.compress("\n".join(lines[:1] + lines[:0:-1]).encode()))
    later = write("logs [1]/c.csv", "timestamp,item_id,user_id\n2024-03-03,8,A3\n")
    bare = write("logs [1]/d.csv", HEADER.strip())
    items = write("logs [1]/items.csv", "item_id\nCafé\n007\n8\n")
    for name in ("README.txt", "_SUCCESS", ".a.csv.crc"):
        write(f"logs [1]/{name}", "notes")
    for events in (first.parent, first.parent / "*.csv*"):
        dataset = read(events, items)
        assert ids(dataset, "user_id") == ["1", "2", "2", "A3"]
        assert dataset.dirt == {"events dropped: their file was delivered twice": 3}
        files = input_files(DataSettings(events=events, items=items))
        assert files == [first, again, later, bare, items]
    with pytest.raises(InputError, match=r"no such file; check data\.users"):
        input_files(DataSettings(events=first, users=tmp_path / "none" / "*.csv"))


def test_partition_folders_give_columns(write, read, tmp_path):
    write("log/event_type=Buy/part-0.csv", LOG)
    assert ids(read(tmp_path / "log"), "event_type") == ["buy", "buy"]


def test_user_ids_are_distinct_and_in_file_order(write):
    settings = DataSettings(columns={"user_id": "Customer"})
    assert read_user_ids(write("a.csv", "Customer\n9\n3.0\n\n9\n"), settings).to_pylist() == [9, 3]
    assert read_user_ids(write("b.csv", "n;user_id\n1;007\n"), settings).to_pylist() == ["007"]
    with pytest.raises(InputError, match="no user_id column"):
        read_user_ids(write("c.csv", "9\n3\n"), settings)
