"""The programs that the deployment files describe, and a stand-in for the machine that runs them."""

import os
import re
import shlex
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

import yaml

from tests.support.ports import HOST
from tests.support.servers import server_binary

ROOT = Path(__file__).parent.parent.parent
DEPLOY = ROOT / "deploy"
UNIT = DEPLOY / "systemd" / "rqprio-worker@.service"
PASSWORD = "5f1c0e7ab3d94c268e0b7a41d6c3f9825f1c0e7ab3d94c26"
TOKEN = "9d2b6c1e84f7403aa5c8e3b07d61f4929d2b6c1e84f7403a"


@dataclass
class Program:
    command: list[str]
    environment: dict[str, str]
    probes: list[list[str]] = field(default_factory=list)
    seconds_to_stop: int | None = None


def dockerfile(instruction: str) -> list[str]:
    return re.findall(rf"^{instruction} (.*)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)


def image_entrypoint(image: str | None) -> list[str]:
    return [] if image and image.startswith("redis:") else yaml.safe_load(dockerfile("ENTRYPOINT")[-1])


def compose_config(path: Path, **variables: str) -> subprocess.CompletedProcess[str]:
    command = ["docker-compose", "--env-file", os.devnull, "--file", path, "config"]
    environment = {"PATH": os.environ["PATH"], **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def compose_services(path: Path) -> dict[str, dict]:
    config = compose_config(path, REDIS_PASSWORD=PASSWORD, RQPRIO_TOKEN=TOKEN)
    assert config.returncode == 0, config.stderr
    return yaml.safe_load(config.stdout.replace("$$", "$"))["services"]


def compose_programs(path: Path) -> dict[str, Program]:
    def program(service: dict) -> Program:
        command = service["command"]
        return Program(
            (service.get("entrypoint") or image_entrypoint(service.get("image")))
            + (shlex.split(command) if isinstance(command, str) else command),
            service["environment"],
            [service["healthcheck"]["test"][1:]] if "healthcheck" in service else [],
            int(service.get("stop_grace_period", "10s").removesuffix("s")),
        )

    return {name: program(service) for name, service in compose_services(path).items()}


def kubernetes_resources(name: str) -> list[dict]:
    return list(yaml.safe_load_all((DEPLOY / "kubernetes" / f"{name}.yaml").read_text()))


def kubernetes_program(name: str) -> Program:
    secret = {"url": f"redis://:{PASSWORD}@redis:6379", "password": PASSWORD, "token": TOKEN}
    pod = kubernetes_resources(name)[0]["spec"]["template"]["spec"]
    [container] = pod["containers"]
    environment = {each["name"]: secret[each["valueFrom"]["secretKeyRef"]["key"]] for each in container["env"]}
    command = container.get("command", image_entrypoint(container["image"])) + container.get("args", [])
    probes = [container["livenessProbe"], container["readinessProbe"]]
    return Program(
        [re.sub(r"\$\((\w+)\)", lambda name: environment[name[1]], word) for word in command],
        environment,
        [probe["exec"]["command"] for probe in probes if "exec" in probe],
        pod.get("terminationGracePeriodSeconds"),
    )


def systemd_program(queue: str) -> Program:
    def setting(name: str) -> list[str]:
        lines = re.findall(rf"^{name}=(.*)", UNIT.read_text().replace("%i", queue), re.MULTILINE)
        return shlex.split(" ".join(lines))

    environment = dict(pair.split("=", 1) for pair in setting("Environment"))
    environment["RQPRIO_URL"] = f"redis://:{PASSWORD}@redis:6379"
    command = [Template(word).substitute(environment) for word in setting("ExecStart")]
    return Program(command, environment, seconds_to_stop=int(*setting("TimeoutStopSec")))


class Machine:
    """Runs programs as they are written, but for the addresses and paths in `replacements`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.replacements = {
            "/tmp/heartbeat": str(folder / "heartbeat"),
            "/opt/rqprio/app": str(DEPLOY),
            "/opt/rqprio/bin": str(Path(sys.executable).parent),
            "0.0.0.0": HOST,
        }
        self._processes: list[subprocess.Popen] = []
        programs = folder / "bin"
        programs.mkdir()
        server = Path(server_binary())
        (programs / "redis-server").symlink_to(server)
        (programs / "redis-cli").symlink_to(server.with_name(server.name.replace("server", "cli")))
        path = os.pathsep.join([str(programs), str(Path(sys.executable).parent), os.defpath])
        self._environment = {"PATH": path, "PYTHONPATH": str(DEPLOY)}

    def start(self, name: str, program: Program, *arguments: object) -> subprocess.Popen:
        """`name` stands for the container: its working folder is kept across starts."""
        (self.folder / name).mkdir(exist_ok=True)
        with (self.folder / f"{name}.log").open("ab") as log:
            process = subprocess.Popen(
                [*map(self.localize, program.command), *map(str, arguments)],
                env=self._environment_of(program),
                cwd=self.folder / name,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._processes.append(process)
        return process

    def succeeds(self, program: Program, command: list[str]) -> bool:
        """Run a command beside the program, as a probe does."""
        words = [self.localize(word) for word in command]
        return subprocess.run(words, env=self._environment_of(program), capture_output=True).returncode == 0

    def output(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text()

    def localize(self, text: str) -> str:
        pattern = "|".join(map(re.escape, self.replacements))
        return re.sub(pattern, lambda found: self.replacements[found[0]], text)

    def close(self) -> None:
        for process in self._processes:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def _environment_of(self, program: Program) -> dict[str, str]:
        return self._environment | {name: self.localize(text) for name, text in program.environment.items()}
