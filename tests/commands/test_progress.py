import time

from monitor.commands.progress import progress_bar


def test_without_a_terminal_long_work_gives_a_line_now_and_then(monkeypatch, capsys):
    now = 0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    with progress_bar() as progress:
        for now in range(100):
            progress("replaying", now / 100)
    assert capsys.readouterr().err == "replaying: 30%\nreplaying: 60%\nreplaying: 90%\n"
