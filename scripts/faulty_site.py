"""`fedfire`, with a signal to itself at one point: python -m scripts.faulty_site SIGNAL POINT ...

A point is a round and a phase, such as 1/view, where the request has just come; or `upload`, when
half the bytes of the first upload's first chunk are on the wire.
"""

import os
import signal
import sys

import httpx

from fedfire.cli.app import main
from fedfire.consortium.site_session import SiteSession
from fedfire.network.flower import PUSH_OBJECT
from fedfire.privacy.messages import parse

how, point = signal.Signals[sys.argv.pop(1)], sys.argv.pop(1)
reply_to, stream = SiteSession.reply_to, httpx.Client.stream


def strike():
    global point
    point = None
    print(f"Struck by {how.name}.", flush=True)
    os.kill(os.getpid(), how)


def struck_in_a_phase(self, request):
    message = parse(request)
    if point == f"{message.round}/{message.kind}":
        strike()
    return reply_to(self, request)


def struck_in_an_upload(self, method, route, content, headers):
    if not (point == "upload" and route == PUSH_OBJECT and len(content) > 10_000):
        return stream(self, method, route, content=content, headers=headers)

    def halves():
        yield content[: len(content) // 2]
        strike()
        yield content[len(content) // 2 :]

    sized = {**headers, "content-length": str(len(content))}
    return stream(self, method, route, content=halves(), headers=sized)


SiteSession.reply_to, httpx.Client.stream = struck_in_a_phase, struck_in_an_upload
main()
