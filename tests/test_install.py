"""The package as a user gets it: outside the checkout, with only what it declares."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.daemon.scenes import events, model, send
from tests.services import Process, free_port

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def repository(program, tmp_path):
    """A repository of the files that a commit of this checkout would hold."""
    git, copy = program("git"), tmp_path / "repository"
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    for name in run(git, "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split(
        "\0"
    ):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for step in (["init"], ["add", "."], [*author, "commit", "--message", "A copy"]):
        run(git, *step, cwd=copy)
    return copy


def test_from_a_wheel_with_no_extra_and_from_git_with_the_demo(repository, kafka, daemon, tmp_path):
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    monitor = tmp_path / "venv" / "bin" / "monitor"
    pip = [sys.executable, "-m", "pip", "--python", monitor.with_name("python")]
    install = [*pip, "install", "--no-compile", "--constraint", ROOT / "constraints.txt"]
    (tmp_path / "games.csv").write_text("score,label\n0.9,1\n0.6,0\n0.4,1\n0.1,0\n")
    settings = model(kafka)
    send(kafka, settings, *events(40))

    def works():
        table = run(monitor, "evaluate", "games.csv", "--task", "binary", cwd=tmp_path)
        assert "0.75" in table
        run(monitor, "evaluate", "games.csv", "--task=binary", "--split=2", "-o", "games.html", cwd=tmp_path)
        assert "ROC curve" in (tmp_path / "games.html").read_text(encoding="utf-8")
        live = daemon(kafka, {"m": settings}, clock="events")
        live.program = [monitor]
        assert live.start().ready().gauge("model_predictions", view="recent", segment="all") == 40
        assert live.stop() == 0

    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path / "dist", repository)
    run(*install, *(tmp_path / "dist").glob("*.whl"))
    works()
    refused = subprocess.run([monitor, "demo"], capture_output=True, text=True)
    assert (refused.returncode, "needs the extra `demo`" in refused.stderr) == (2, True)
    replica = daemon(kafka, {"m": settings}, state=f"postgresql://127.0.0.1:{free_port()}/state")
    replica.program = [monitor]
    assert (replica.start().exit_status(), "needs the extra `postgres`" in replica.log) == (2, True)

    run(*pip, "uninstall", "--yes", "model-quality-monitor")
    run(*install, f"model-quality-monitor[demo] @ git+file://localhost{repository}")
    works()
    demo = Process(tmp_path / "demo.log")
    demo.launch([monitor, "demo"], cwd=tmp_path)
    try:
        demo.wait_until(lambda: re.search(r"#+ +ok", demo.log))
    finally:
        assert demo.stop() == 0
