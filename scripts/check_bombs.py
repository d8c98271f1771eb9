"""Run the commands on each bomb under a 1 GB cap on address space: python -m scripts.check_bombs.

Linux only. Each must end with status 1 and a message that names the cause.
"""

import hashlib
import resource
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from fedfire.api.downloading import DURHAM_ZIP
from tests.support import bombs

CAP_BYTES = 10**9
# The archive is put where the download would leave it, with its checksum for Durham's.
AS_DURHAM = (
    "import sys, fedfire.api.downloading as d, fedfire.cli.app as a;"
    " d.DURHAM_MD5 = sys.argv.pop(1); a.main()"
)


def check(name, cause, *arguments):
    start = time.monotonic()
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=60,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES)),
    )
    assert (done.returncode, cause in done.stderr) == (1, True), done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    print(f"{name:18} {time.monotonic() - start:4.1f} s  {cause}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for bomb, cause in bombs.CAUSES.items():
            folder = Path(scratch, bomb.__name__)
            bomb(folder)
            check(bomb.__name__, cause, "-m", "fedfire", "inspect", folder)
        archive = bombs.climbing_archive(Path(scratch, "durham", DURHAM_ZIP))
        md5 = hashlib.md5(archive.read_bytes()).hexdigest()
        with socket.create_server(("127.0.0.1", 0)) as idle:
            mirror = f"http://127.0.0.1:{idle.getsockname()[1]}"
            command = ["download", "durham", archive.parent, "--mirror", mirror]
            check("climbing_archive", "leads out of its folder", "-c", AS_DURHAM, md5, *command)
        assert not list(Path(scratch).rglob("outside.txt"))
