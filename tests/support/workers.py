"""`pytest --workers N` runs the test files in N processes, forked once the tests are collected.

Importing PyTorch and the other libraries takes several seconds. Workers that are forked
share that work, where pytest-xdist's would each repeat it. Only Linux forks safely, so
elsewhere the option does nothing.
"""

import gc
import multiprocessing
import sys
from itertools import groupby
from multiprocessing.connection import wait

import pytest

from tests.support import fork_server


def pytest_addoption(parser):
    parser.addoption("--workers", type=int, default=0, help="Run the files in this many processes.")


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    config, workers = session.config, session.config.getoption("workers")
    if not workers or sys.platform != "linux" or config.option.collectonly or session.testsfailed:
        return None
    files = [list(items) for _, items in groupby(session.items, lambda item: item.path)]
    config._tmp_path_factory.getbasetemp()  # It is made once, for all of them.
    fork_server.preload()
    gc.set_threshold(20_000)
    gc.freeze()  # Or each worker's collector would write to, and so copy, every page.

    context = multiprocessing.get_context("fork")
    taken, running = context.Value("i", 0), {}
    for _ in range(workers):
        receiver, sender = context.Pipe(duplex=False)
        running[receiver] = context.Process(target=_work, args=(session, files, taken, sender))
        running[receiver].start()
        sender.close()
    unfinished, processes = {item.nodeid for item in session.items}, list(running.values())
    while running:
        for receiver, worker in list(running.items()):
            # The end of the pipe proves nothing, since a process that a test left may hold it open.
            is_alive = worker.is_alive()
            if (report := _received(receiver, config)) is not None:
                config.hook.pytest_runtest_logreport(report=report)
                if report.when == "teardown":
                    unfinished.discard(report.nodeid)
            elif not is_alive:
                del running[receiver]
        wait(list(running), 0.2)
    if unfinished or any(process.exitcode for process in processes):
        raise session.Failed(f"A worker failed. These tests did not finish: {sorted(unfinished)}")
    return True


def _received(receiver, config):
    try:
        data = receiver.poll() and receiver.recv()
    except EOFError:
        return None
    return config.hook.pytest_report_from_serializable(config=config, data=data) if data else None


class _Forwarder:
    def __init__(self, config, sender):
        self._config, self._sender = config, sender

    def pytest_runtest_logreport(self, report):
        hook = self._config.hook
        self._sender.send(hook.pytest_report_to_serializable(config=self._config, report=report))


def _work(session, files, taken, sender):
    plugins = session.config.pluginmanager
    fork_server.start()
    plugins.unregister(name="terminalreporter")
    plugins.register(_Forwarder(session.config, sender))
    capture = plugins.getplugin("capturemanager")  # Its files are the parent's.
    capture.stop_global_capturing()
    capture.start_global_capturing()
    while True:
        with taken.get_lock():
            number, taken.value = taken.value, taken.value + 1
        if number >= len(files):
            session._setupstate.teardown_exact(None)  # An error here gives an exit status of 1.
            return
        # With the session as what comes next, only the session's fixtures outlast the file.
        for item, following in zip(files[number], [*files[number][1:], session], strict=True):
            session.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
