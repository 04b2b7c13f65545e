import io
import json
import re
import subprocess
import sys
from dataclasses import asdict
from datetime import date
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest
from rich.console import Console

from data_checks import CheckResult, check_catalogue, print_results, write_data_docs, write_junit
from recsys.config.checks import CHECKS
from tests.checks.helpers import config_of, dataset_of
from tests.support.logs import day, random_events

MARKUP = "<i>[/bold]\x1b[2J&"


@pytest.fixture(scope="module")
def results():
    items = {
        "item_id": pa.array([MARKUP, MARKUP], pa.large_string()),
        MARKUP: [np.inf, 1.0],
        "notes": [np.nan, np.nan],
    }
    words = {"column": "item_id", "value_set": [MARKUP + "!"]}
    config = config_of(
        waivers=[{"check": "finite", "day": date(2024, 3, 10), "reason": MARKUP}],
        expectations=[
            {"asset": "catalogue", "type": kind, "arguments": arguments}
            for kind, arguments in {
                "ExpectColumnDistinctValuesToBeInSet": words,
                "ExpectColumnValuesToBeInSet": words,
                "ExpectColumnMaxToBeBetween": {"column": MARKUP, "max_value": 1},
                "ExpectColumnValuesToNotBeNull": {"column": "absent"},
            }.items()
        ],
    )
    found = check_catalogue(dataset_of(random_events(events=10), items), day(10), config)
    stored = json.dumps([asdict(result) for result in found], allow_nan=False)
    loaded = [CheckResult(**values) for values in json.loads(stored)]
    assert loaded == found
    return loaded


def test_the_terminal_shows_causes_and_rows_as_text(results):
    console = Console(file=io.StringIO(), width=80)
    print_results(results, console)
    text = console.file.getvalue()
    assert "5 failed, 1 waived, 1 warned" in text
    assert "failed catalogue.keys: item_id in the catalogue has 1 duplicate keys" in text
    assert r"item_id=<i>[/bold]\x1b[2J&" in text and "\x1b" not in text


def test_junit_counts_failures_and_waivers(results, tmp_path):
    write_junit(results, tmp_path / "new/junit.xml")
    root = ElementTree.parse(tmp_path / "new/junit.xml").getroot()
    assert len(root.findall(".//testcase")) == int(root.get("tests")) == len(results)
    assert len(root.findall(".//failure")) == int(root.get("failures")) == 5
    assert root.find(".//testcase[@name='finite']/skipped") is not None
    assert "item_id=<i>" in root.find(".//testcase[@name='keys']/failure").text


def test_data_docs_keep_text_as_text_and_load_nothing(results, tmp_path, caplog):
    (tmp_path / "suite-9.html").write_text("An earlier run's")
    index = write_data_docs(results, tmp_path)
    pages = {path.name: path.read_text("utf-8") for path in tmp_path.iterdir()}
    assert set(pages) == {index.name, *re.findall(r'href="(.*?)"', pages[index.name])}
    assert "maximum value must be less than or equal to" in pages["suite-1.html"]
    for page in pages.values():
        assert "&lt;i&gt;[/bold]" in page and "<i>" not in page
        assert not re.search(r"https?:|<script|src=", page)
    assert not caplog.records


def test_importing_the_package_loads_no_heavy_library():
    heavy = "{'great_expectations', 'dagster', 'feast'}"
    code = f"import sys, data_checks; sys.exit(bool({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_manual_gives_every_check_with_its_limit():
    manual = (Path(__file__).parents[2] / "docs/gates.md").read_text("utf-8")
    rows = dict(re.findall(r"^\| `(\w+)` \|.*\| ([\d.]+(?:, warns)?) \|$", manual, re.MULTILINE))
    warns = {"error": "", "warning": ", warns"}
    assert rows == {name: f"{c.limit:g}{warns[c.severity]}" for name, c in CHECKS.items()}
