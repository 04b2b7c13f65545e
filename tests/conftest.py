import pytest

from tests.support.redis import redis_server  # noqa: F401

pytest.register_assert_rewrite("tests.support.contract")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="a skipped test fails, as in CI")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"{report.longrepr[2]} (--no-skips)"
    return report
