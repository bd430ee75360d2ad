import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from tests.support.command import Command

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_email_sender_sends_what_its_app_accepts_and_stops_on_sigterm(url):
    env = Command(RQPRIO_URL=url, SMTP_SERVER="").env
    command = [sys.executable, EXAMPLES / "email_sender.py", "0"]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as app:
        try:
            address = app.stdout.readline().split()[-1]
            with build_opener(ProxyHandler({})).open(f"{address}/signup", b"email=ada@example.org") as reply:
                assert reply.status == 202
            assert app.stdout.readline() == "Welcome -> ada@example.org\n"
            app.terminate()
            assert app.wait(10) == 0
        finally:
            app.kill()


def test_the_email_sender_s_own_tests_pass():
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", EXAMPLES / "email_sender_test.py"]
    assert "4 passed" in subprocess.check_output(command, text=True)


def test_the_reconciler_puts_a_change_before_the_resync_and_mends_drift(url):
    command = [sys.executable, EXAMPLES / "reconciler.py"]
    lines = subprocess.check_output(command, env=Command(RQPRIO_URL=url).env, text=True).splitlines()
    assert lines[0].startswith("service-199: 2 of 4") and len(lines) == 5
    assert any(line.startswith("service-150: 1 of 1") for line in lines)
    assert lines[-1] == "200 of 200 services are as wanted."
