"""What the tests of the C API share."""

import pytest
from harness import Tool, clean_environment


@pytest.fixture(params=["system"])
def api(request, tmp_path):
    """As `tool`, but each test runs once: there is no driver, and so no cache."""
    env = clean_environment()
    env |= {
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "ASAN_OPTIONS": "detect_leaks=0:alloc_dealloc_mismatch=0",
    }
    made = Tool(request.config.getoption("--build").resolve(), tmp_path, env, "system")
    made.enter("no")
    yield made
    made.kill_leftovers()


def scenario(api, *words, **options):
    run = api.run(api.build / "tests/c_api", *words, **options)
    assert "failed" not in run.out and run.status in (0, 66), run.out
    return run
