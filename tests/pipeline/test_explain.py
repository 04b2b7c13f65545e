import base64
import re

from fastapi.testclient import TestClient

from recsys.serving.app import create_app
from tests.support.market import command, frames, items_of, run_market

EVENTS = frames()["events"]
SEEN = set(EVENTS.query("user_id == 1")["item_id"])


def test_a_listed_item_has_its_retrievers_sources_and_features(service):
    listed = service.recommend(1)["items"]
    explained = TestClient(create_app(service)).get("/explain", params={"user_id": 1}).json()
    for rank, (own, served) in enumerate(zip(explained["items"], listed[:3], strict=True), 1):
        assert (own["item_id"], own["score"], own["rank"]) == (*served.values(), rank)
        assert any(row["found"] for row in own["retrievers"])
        sources = {source["item_id"] for row in own["retrievers"] for source in row["from_items"]}
        assert sources and sources <= SEEN
        assert own["features"][0]["effect"] > 0


def test_a_single_event_is_the_source_of_all_that_is_personal(service):
    item = int(EVENTS["item_id"].mode()[0])
    own = service.explain(None, events=[{"item_id": item}])["items"][0]
    sources = {row["retriever"]: row["from_items"] for row in own["retrievers"]}
    assert [source["item_id"] for source in sources["linear"]] == [item]
    assert not sources.get("popular")


def test_every_unlisted_item_has_the_stage_that_lost_it(service):
    def stage(item, **rules):
        return service.explain(1, item, **rules)["items"][0]["lost_at"]

    listed = items_of(service.recommend(1))
    unseen = sorted(set(frames()["items"]["item_id"]) - SEEN - set(listed))
    stages = [stage(item) for item in unseen]
    assert stages.count("ranking") == 60 - 10
    assert set(stages) == {"ranking", "retrieval"}
    assert stage("no such item") == "catalogue"
    assert stage(min(SEEN)) == stage(listed[0], exclude=listed[:1]) == "filters"
    assert stage(listed[0], categories=["none"]) == "filters"
    assert "filters" in [stage(item, max_per_category=1) for item in listed]
    assert service.explain("nobody")["items"][0]["outcome"].endswith("fills the list.")


def test_the_command_explains(built, capsys):
    status, printed = command(capsys, "explain", 1, min(SEEN), "-w", built)
    assert status == 0 and "already seen" in printed


def test_the_report_loads_nothing_and_keeps_text_as_text(tmp_path, capsys):
    tables, markup = frames(), "<script>$a_{$"
    tables["items"]["category_id"] += markup
    tables["events"]["event_type"] = tables["events"]["event_type"].replace("pv", markup)
    report = run_market(tmp_path, {"preset": "qdu"}, tables=tables)
    assert command(capsys, "report", "-w", tmp_path, "--output", tmp_path / "again.html")[0] == 0
    page = report.page.read_text("utf-8")
    assert page == (tmp_path / "again.html").read_text("utf-8")
    assert "<script" not in page and "&lt;script&gt;$a_{$" in page
    sources = re.findall(r'(?:src|href)="(.*?)"', page)
    assert len(sources) == 14
    charts = [base64.b64decode(own.removeprefix("data:image/svg+xml;base64,")) for own in sources]
    assert any(b"&lt;script&gt;$a_{$" in chart for chart in charts)
