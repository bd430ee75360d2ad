"""What users install, with only the declared dependencies, run away from the checkout."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.support.servers import RedisServer

ROOT = Path(__file__).parent.parent


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, symlinks=True)
    return folder


def distribution(kind, folder):
    if kind == "git":
        if not (ROOT / ".git").exists():
            pytest.skip("not a git checkout")
        return f"git+{ROOT.as_uri()}"
    run(sys.executable, "-m", "hatchling", "build", "--target", kind, "--directory", folder, cwd=ROOT)
    [built] = folder.iterdir()
    return built


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_the_installed_command_enqueues_counts_and_pops(kind, environment, tmp_path):
    python = environment / "bin" / "python"
    pip = (sys.executable, "-m", "pip", "--python", python, "--disable-pip-version-check")
    run(*pip, "uninstall", "--yes", "rq-prio", cwd=tmp_path)
    run(*pip, "install", "--no-compile", distribution(kind, tmp_path), cwd=tmp_path)

    with RedisServer() as server:
        away = {"cwd": tmp_path, "env": {"PATH": os.defpath, "RQPRIO_URL": server.url}}
        rqprio = environment / "bin" / "rqprio"
        run(rqprio, "enqueue", "jobs", "later", **away)
        run(rqprio, "enqueue", "jobs", "first", "--priority", "5", **away)
        assert json.loads(run(rqprio, "stats", "jobs", "--json", **away))["ready"] == 2
        assert json.loads(run(rqprio, "pop", "jobs", **away))["payload"] == "first"
    assert list(environment.glob("lib/*/site-packages/rq_prio/py.typed"))
