"""Run the commands on files on both sides of each limit: python -m scripts.check_bombs [NAME...].

Linux only. Past a limit, a command must end with status 1 and a message that names the cause, under
a 1 GB cap on address space. Just below it, the command must succeed under a cap of 2 GB.
"""

import hashlib
import multiprocessing
import os
import re
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from fedfire.data.download.datasets import DURHAM_ZIP
from scripts import large_files
from tests.support import bombs

# The archive is put where the download would leave it, with its checksum for Durham's.
AS_DURHAM = (
    "import sys, fedfire.data.download.datasets as d, fedfire.cli.app as a;"
    " d.DURHAM_MD5 = sys.argv.pop(1); a.main()"
)


def check(name, cause, *arguments):
    """With no `cause`, the command must succeed."""
    cap = 10**9 if cause else 2 * 10**9

    def confine():
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        resource.setrlimit(resource.RLIMIT_CPU, (120, 120))

    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, preexec_fn=confine
    ) as process:
        said = process.stdout.read()
        _, status, used = os.wait4(process.pid, 0)
    is_right = os.waitstatus_to_exitcode(status) == (1 if cause else 0)
    is_right &= bool(re.search(cause or "", said)) and not re.search("Traceback|more memory", said)
    cost = f"{used.ru_utime + used.ru_stime:5.1f} CPU s {used.ru_maxrss * 1024 / 1e6:5.0f} MB"
    print(f"{name:26} {cost}  {(cause or 'read') if is_right else 'WRONG: ' + said[-600:]}")
    sys.stdout.flush()
    return is_right


def check_inspect(write, cause, scratch):
    # A child's peak memory starts from its parent's, so this process must stay small.
    writer = multiprocessing.Process(target=write, args=[folder := scratch / write.__name__])
    writer.start()
    writer.join()
    is_right = check(write.__name__, cause, "-m", "fedfire", "inspect", folder)
    shutil.rmtree(folder)
    return is_right


def check_archive(scratch):
    archive = bombs.climbing_archive(scratch / "durham" / DURHAM_ZIP)
    md5 = hashlib.md5(archive.read_bytes()).hexdigest()
    with socket.create_server(("127.0.0.1", 0)) as idle:
        mirror = f"http://127.0.0.1:{idle.getsockname()[1]}"
        command = ["-c", AS_DURHAM, md5, "download", "durham", archive.parent, "--mirror", mirror]
        is_right = check("climbing_archive", "leads out of its folder", *command)
    return is_right and not list(scratch.rglob("outside.txt"))


if __name__ == "__main__":
    cases, names = bombs.CAUSES | bombs.SLOWER | dict.fromkeys(large_files.CASES), sys.argv[1:]
    if unknown := set(names) - {write.__name__ for write in cases}:
        sys.exit(f"There is no case named {', '.join(sorted(unknown))}.")
    with tempfile.TemporaryDirectory() as scratch:
        results = [
            check_inspect(write, cause, Path(scratch))
            for write, cause in cases.items()
            if not names or write.__name__ in names
        ]
        if not names:
            results.append(check_archive(Path(scratch)))
    sys.exit(not all(results))
