import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

from feature_repo import load_online, open_service
from recsys.serving.app import create_app
from recsys.workspace.releases import Releases
from tests.support.market import frames, items_of, lists_of, run_market

ITEMS = frames()["items"].set_index("item_id")
BIKES = [{"item_id": int(item)} for item in ITEMS.query("category_id == 'bikes'").index[:5]]


@pytest.fixture(scope="module")
def client(service):
    return TestClient(create_app(service))


def ask(client, **body):
    response = client.post("/recommend", json=body)
    assert response.status_code == 200, response.text
    return items_of(response.json())


def test_online_lists_are_the_batch_ones_however_the_id_is_spelt(client, first_run):
    lists = lists_of(first_run).groupby("user_id")["item_id"].agg(list)
    assert all(ask(client, user_id=user) == lists[user] for user in range(1, 30))
    assert ask(client, user_id="7", k=3) == lists[7][:3]


def test_events_count_at_once_also_for_a_stranger(client):
    popular = ask(client, user_id="nobody")
    assert popular == ask(client) and len(popular) == 10
    listed = ask(client, user_id="nobody", events=BIKES)
    assert (ITEMS.loc[listed, "category_id"] == "bikes").sum() >= 7
    assert not {event["item_id"] for event in BIKES} & set(listed)
    top = ask(client, user_id=1)[0]
    assert top not in ask(client, user_id=1, events=[{"item_id": top, "event_type": "BUY"}])


@pytest.mark.parametrize("user", [1, "nobody"])
def test_rules_hold_and_lists_are_filled_back_up(client, user):
    plain = ask(client, user_id=user)
    rules = {"exclude": plain[:5], "categories": ["bikes", "toys", "none"], "max_per_shop": 2}
    listed = ITEMS.loc[ask(client, user_id=user, k=20, **rules)]
    assert len(listed) == 20 and not set(listed.index) & set(plain[:5])
    assert set(listed["category_id"]) <= {"bikes", "toys"}
    assert listed.groupby("shop_id").size().max() <= 2
    assert len(ask(client, user_id=user, k=100, max_per_category=1)) == 12


def test_withdrawn_items_leave_every_worker_and_the_next_batch(workspace):
    client, other = TestClient(create_app(open_service(workspace))), open_service(workspace)
    top = ask(client, user_id=1)[0]
    assert client.put("/availability", json={"unavailable": [top]}).status_code == 200
    assert top not in ask(client, user_id=1) + items_of(other.recommend(1))
    assert top not in set(lists_of(run_market(workspace, publish=False))["item_id"])
    client.put("/availability", json={"available": [top]})
    assert items_of(other.recommend(1))[0] == top


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"k": 0}, "k"),
        ({"k": 1001}, "k"),
        ({"user_id": 1.5}, "user_id"),
        ({"user_id": 2**70}, "user_id"),
        ({"usr_id": 1}, "usr_id"),
        ({"events": [{}]}, "events.0.item_id"),
        ({"events": [{"item_id": 1, "event_type": "wink"}]}, "events.0.event_type"),
        ({"events": [{"item_id": 1}] * 1001}, "events"),
        ({"exclude": ["x" * 1000] * 1100}, "body"),
        ("{", "body"),
    ],
)
def test_a_bad_request_names_its_field(client, body, field):
    response = client.post("/recommend", content=body if body == "{" else json.dumps(body))
    assert response.status_code in (413, 422)
    assert response.json()["field"] == field


def test_similar_items_health_metrics_and_docs(client, first_run):
    similar = items_of(client.get("/similar", params=BIKES[0] | {"k": 4}).json())
    assert len(similar) == 4 and "bikes" in set(ITEMS.loc[similar, "category_id"])
    assert client.get("/similar", params={"item_id": "none"}).status_code == 404
    health = client.get("/health").json()
    assert (health["status"], health["release"]) == ("ok", first_run.release.name)
    assert 0 <= health["age_seconds"] < 3600
    assert 'recsys_requests_total{path="/similar",status="404"} 1.0' in client.get("/metrics").text
    assert "/recommend" in client.get("/openapi.json").json()["paths"]
    assert "https://" not in client.get("/docs").text


def test_the_log_records_what_was_served(built, tmp_path):
    service = open_service(built, log=tmp_path / "served.jsonl")
    answers = [service.recommend(user, 2) for user in (1, 2)]
    lines = [json.loads(line) for line in (tmp_path / "served.jsonl").read_text().splitlines()]
    assert [{name: line[name] for name in answers[0]} for line in lines] == answers
    assert answers[0]["request_id"] != answers[1]["request_id"]


def test_no_request_fails_or_mixes_releases_across_publishes_and_rollbacks(workspace):
    releases, service = Releases(workspace), open_service(workspace)
    first, second = (
        releases.live,
        run_market(workspace, {"task": {"k": 7}}, publish=False).release.name,
    )
    expected = {
        name: items_of(open_service(workspace, name).recommend(1)) for name in (first, second)
    }

    def wait_for(release):
        while (answer := service.recommend(1)) and items_of(answer) == expected[answer["release"]]:
            if answer["release"] == release:
                return True
        return False

    with ThreadPoolExecutor(3) as pool:
        for _ in range(2):
            waiting = [pool.submit(wait_for, second) for _ in range(3)]
            releases.publish(second, load_online)
            assert all(own.result(60) for own in waiting)
            waiting = [pool.submit(wait_for, first) for _ in range(3)]
            releases.rollback(load_online)
            assert all(own.result(60) for own in waiting)


def test_serving_loads_no_training_library(built):
    script = (
        "import sys, feature_repo, recsys.serving.app;"
        f"feature_repo.open_service({str(built)!r}).recommend(1);"
        "print({'dagster', 'great_expectations', 'lightgbm', 'catboost'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
