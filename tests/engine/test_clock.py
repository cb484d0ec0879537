from monitor.base.settings import DAY, HOUR
from monitor.engine.clock import End, Progress, ahead, earliest

NOW = 1000 * DAY


def backlog():
    progress = Progress(0)
    progress.aim(End(10_000, NOW))
    return progress


def test_an_empty_partition_is_at_the_time_its_end_was_fetched():
    progress = Progress(7)
    progress.aim(End(7, NOW))
    assert progress.time == NOW


def test_a_backlog_holds_the_clock_until_it_has_given_101_events():
    progress = backlog()
    progress.move(100, [DAY + second for second in range(100)])
    assert progress.time is None
    progress.move(101, [DAY + 100])
    assert progress.time == DAY + 50 - HOUR


def test_a_few_bad_stamps_move_nothing():
    progress = backlog()
    progress.move(500, [DAY] * 460 + [0, NOW] * 20)
    assert progress.time == DAY - HOUR


def test_time_never_goes_back():
    progress = backlog()
    progress.move(101, [2 * DAY] * 101)
    progress.move(202, [DAY] * 101)
    assert progress.time == 2 * DAY - HOUR
    progress.move(10_000)
    progress.aim(End(10_000, NOW - DAY))
    assert progress.time == NOW


def test_a_reader_that_never_meets_the_newest_end_still_moves():
    progress, times = Progress(0), []
    for turn in range(1, 7):
        progress.aim(End(100 * turn, NOW + turn))
        progress.move(100 * turn - 50)
        times.append(progress.time)
    assert times == [None, *(NOW + turn for turn in range(1, 6))]


def test_an_end_fetched_before_any_event_gives_no_time():
    progress = Progress(0)
    progress.aim(End(0, None))
    assert progress.time is None


def test_the_clock_is_the_earliest_partition():
    assert earliest([3, 1, 2]) == 1
    assert earliest([3, None]) is None
    assert earliest([]) is None


def test_only_a_partition_well_past_the_slowest_waits():
    assert ahead(DAY, 0)
    assert ahead(0, None)
    assert not ahead(HOUR, 0)
    assert not ahead(None, None)
