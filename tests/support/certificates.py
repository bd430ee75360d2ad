"""A throwaway certificate for TLS on loopback."""

import subprocess
import tempfile
from functools import cache
from pathlib import Path

from tests.support.ports import HOST


@cache
def certificate_and_key() -> tuple[bytes, bytes]:
    """One self-signed certificate for all servers of this process, so that they trust each other."""
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
        f" -subj /CN=rq-prio-test -addext subjectAltName=IP:{HOST}"
    )
    with tempfile.TemporaryDirectory() as folder:
        certificate, key = Path(folder, "certificate.pem"), Path(folder, "key.pem")
        subprocess.run([*command.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
        return certificate.read_bytes(), key.read_bytes()
