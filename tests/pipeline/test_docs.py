import re
import tomllib
from pathlib import Path

import pytest

from docs.generate import pages
from feature_repo import open_store
from recsys.config.loading import make_config
from recsys.workspace.fingerprints import code_fingerprint
from tests.support.docs import ROOT, examples
from tests.support.market import run_market, write_market

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_generated_pages_are_current():
    for path, text in pages().items():
        assert path.read_text("utf-8") == text, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_settings_in_examples_exist_and_links_lead_somewhere(page):
    for example in examples(page, "toml"):
        make_config(tomllib.loads(example))
    for link in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text("utf-8")):
        assert (page.parent / link).exists(), link


@pytest.mark.parametrize(
    ("page", "count", "result"),
    [("feast", 3, "table"), ("serving", 1, "answer"), ("operations", 1, "report")],
)
def test_python_examples_run(workspace, monkeypatch, page, count, result):
    monkeypatch.chdir(write_market(workspace.parent).parent)
    names = {}
    for example in examples(f"docs/{page}.md", "python")[:count]:
        # Feast reads an on-demand view's source from its file.
        Path("example.py").write_text(example)
        exec(compile(example, Path("example.py").absolute(), "exec"), names)
    assert names[result] is not None


def test_a_retriever_and_a_feature_from_the_users_own_module(tmp_path, monkeypatch):
    (tmp_path / "shop.py").write_text(examples("docs/retrievers.md", "python")[0])
    monkeypatch.syspath_prepend(tmp_path)
    settings = tomllib.loads(examples("docs/retrievers.md", "toml")[1])
    report = run_market(tmp_path / "workspace", settings, {"preset": "qdu"})
    inputs = (report.release / "rankers/catboost/ranker.json").read_text()
    assert "cheapest_score" in inputs and "shop_weekend_events" in inputs
    # New code of theirs may score differently, so all that ran it is made again.
    (tmp_path / "shop.py").write_text((tmp_path / "shop.py").read_text() + "# Edited.\n")
    code_fingerprint.cache_clear()
    again = run_market(tmp_path / "workspace", settings, {"preset": "qdu"})
    assert again.records["lists"].parts[0].folder != report.records["lists"].parts[0].folder
    store = open_store(tmp_path / "workspace")
    wanted = ["category_features:weekend_events", "category_features:event_count"]
    counts = store.get_online_features(wanted, [{"category_id": "toys"}]).to_dict()
    assert 0.2 < counts["weekend_events"][0] / counts["event_count"][0] < 0.45
