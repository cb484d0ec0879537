from monitor.outputs.inspection import held
from tests.engine.driver import Driver


def test_a_held_prediction_shows_its_first_features_and_counts_the_rest():
    more = [f"x{each}" for each in range(197)]
    driver = Driver(task="binary", label_wait="1h", features=["age", "country", "income", *more])
    driver.send({"id": 1, "ts": 0, "score": 0.5, "age": 0, "country": "DE"} | dict.fromkeys(more[:100], 1.5))
    line = held(driver.model, "1")[1]
    assert line.startswith("  features: age 0, country DE, income (missing), x0 1.5, ")
    assert line.endswith("x16 1.5, and 180 more, 97 of them missing")
