"""Under `pytest --workers`, a test's `python -m MODULE` is forked with its imports already done.

It is still a process of its own, with its own arguments, environment, files, signals and exit
status. A test gets a new interpreter by setting any variable that is read while Python starts or
imports, such as PYTHONHASHSEED.
"""

import atexit
import ctypes
import json
import logging
import os
import pkgutil
import runpy
import signal
import socket
import subprocess
import sys
import threading
import traceback
from importlib import import_module
from pathlib import Path

import fedfire

_READ_AT_START = ("PYTHON", "LD_", "HF_", "OMP_")
_SET_CHILD_SUBREAPER = 36
_NOT_PRELOADED = ("fedfire.__main__", "fedfire.study")
_server, _asking = None, threading.Lock()


def preload():
    for module in pkgutil.walk_packages(fedfire.__path__, "fedfire."):
        if not module.name.startswith(_NOT_PRELOADED):
            import_module(module.name)


def start():
    """Call it while this process has one thread. The server is a copy of it as it is now."""
    global _server
    # What the server forks is orphaned at once, and so becomes a child of this process.
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _server, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    if not os.fork():
        _server.close()
        _serve(theirs)
    theirs.close()
    _Process.usual = _read_at_start(os.environ)
    subprocess.Popen = _Process


def _read_at_start(environment):
    return {name: value for name, value in environment.items() if name.startswith(_READ_AT_START)}


class _Process(subprocess.Popen):
    def _execute_child(self, arguments, *others):
        words = [str(word) for word in arguments if word != "-P"]
        cwd, environment, pipes = others[4], others[5] or os.environ, others[9:15]
        # These are preexec_fn, pass_fds, shell, gid, gids, uid, umask and process_group.
        special = (others[at] for at in (1, 3, 8, 16, 17, 18, 19, 21))
        is_special = not all(value is False or value in (None, (), -1) for value in special)
        is_module = words[:2] == [sys.executable, "-m"]
        if is_special or not is_module or _read_at_start(environment) != self.usual:
            super()._execute_child(arguments, *others)
            return
        stdin, _, _, stdout, _, stderr = pipes
        files = [own if given == -1 else given for own, given in enumerate((stdin, stdout, stderr))]
        cwd = str(Path(cwd or ".").absolute())
        request = [words[2:], cwd, dict(environment), "-P" in arguments, others[20]]
        with _asking:
            socket.send_fds(_server, [json.dumps(request).encode()], files)
            self.pid, self._child_created = int(_server.recv(32)), True
        self._close_pipe_fds(*pipes)


def _serve(connection):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    while True:
        request, files, *_ = socket.recv_fds(connection, 2**20, 3)
        if not request:
            os._exit(0)
        reading, writing = os.pipe()
        if not (middle := os.fork()):
            if not (child := os.fork()):
                _become(files, *json.loads(request))
            os.write(writing, str(child).encode())
            os._exit(0)
        os.waitpid(middle, 0)
        connection.send(os.read(reading, 32))
        for file in (*files, reading, writing):
            os.close(file)


def _become(files, command, cwd, environment, has_safe_path, has_own_session):
    status = 1
    try:
        atexit._clear()
        if has_own_session:
            os.setsid()
        if not has_safe_path:
            sys.path.insert(0, cwd)
        for own, given in enumerate(files):
            os.dup2(given, own)
        os.closerange(3, 1024)
        sys.stdin, sys.stdout, sys.stderr = sys.__stdin__, sys.__stdout__, sys.__stderr__
        logging.root.handlers.clear()
        logging.getLogger("flwr").handlers.clear()  # Theirs write to pytest's files.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(environment)
        sys.argv = command
        if not hasattr(sys.modules.get(command[0]), "__path__"):
            sys.modules.pop(command[0], None)  # Or runpy warns that it is imported already.
        runpy.run_module(command[0], run_name="__main__", alter_sys=True)
        status = 0
    except SystemExit as leaving:
        status = leaving.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        try:
            threading._shutdown()
            atexit._run_exitfuncs()
            sys.stdout.flush()
        finally:
            os._exit(status if isinstance(status, int) else 1)
