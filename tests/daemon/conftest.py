import pytest

pytest.register_assert_rewrite("tests.daemon.scenes")


@pytest.fixture
def bench(tmp_path):
    """`bench(broker, model, **settings)` is a loop with the one model `m`, yet to be started."""
    from tests.daemon.scenes import Bench

    made = []

    def make(broker, model, kafka=(), **settings):
        config = {
            "kafka": broker.settings | dict(kafka),
            "models": {"m": model},
            "clock": "events",
            **settings,
        }
        made.append(Bench(tmp_path / f"bench-{len(made)}", **config))
        return made[-1]

    yield make
    for each in made:
        each.close()
