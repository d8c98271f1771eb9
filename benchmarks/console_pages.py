"""Page times with 1,000 stored events and with 100,000: python -m benchmarks.console_pages."""

import re
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from tests.support.console import logged_in, running_console, store_alarms

SIZES, TURNS = (1000, 100_000), 41
PAGES = {
    "Cameras": "/",
    "The poll of every page": "/live",
    "Alarms": "/alarms",
    "The oldest alarms": "/alarms?before=40",
    "Three filters": "/alarms?show=smoke&camera=camera+3&mark=none",
    "Filters that match nothing": "/alarms?show=fire&camera=camera+3&mark=neutral",
    "One day": "/alarms?first=2030-03-19&last=2030-03-19",
    "An alarm": "/alarms/{id}",
}

with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
    clients = []
    for events in SIZES:
        store_alarms(state := Path(scratch, str(events)), events)
        client = stack.enter_context(logged_in(stack.enter_context(running_console(state))))
        clients.append((client, re.search(r'href="/alarms/(\w+)"', client.get("/alarms").text)[1]))
    print("| Page | ms, 1,000 | ms, 100,000 | Ratio |\n|---|--:|--:|--:|")
    for name, path in PAGES.items():
        times = [[], []]
        for _ in range(TURNS):
            for own, (client, id) in zip(times, clients, strict=True):
                began_s = time.perf_counter()
                client.get(path.format(id=id)).raise_for_status()
                own.append(1000 * (time.perf_counter() - began_s))
        few, many = map(statistics.median, times)
        print(f"| {name} | {few:.1f} | {many:.1f} | {many / few:.2f} |")
