"""What every route gets: the watch, the marks, the person's language and the templates."""

import time
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from fedfire.console.guard import RequestGuard
from fedfire.console.marks import Marks
from fedfire.console.model_updater import ModelUpdater
from fedfire.console.overview import Overview
from fedfire.console.translator import Translator
from fedfire.watch.client import (
    MAX_COUNTED,
    WatchClient,
)

_TEMPLATES = Environment(
    loader=PackageLoader("fedfire.console"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["local"] = lambda utc: f"{datetime.fromisoformat(utc).astimezone():%Y-%m-%d %X}"
_TEMPLATES.filters["file_name"] = lambda path: path.rpartition("/")[2]


class RequestRefused(Exception):
    """A request that cannot be met. `key` names the phrase that says why."""

    def __init__(self, status: int, key: str, **values: object) -> None:
        self.status, self.key, self.values = status, key, values


@dataclass(frozen=True)
class AppState:
    guard: RequestGuard
    watch: WatchClient
    marks: Marks
    updater: ModelUpdater
    held: dict[str, tuple[str, bytes]] = field(default_factory=dict)
    """For each camera, the frame on which a person last began to draw, with a name for it."""


class RequestContext:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.app: AppState = request.app.state.shared
        self.words: Translator = request.state.words

    @property
    def form(self) -> dict[str, str]:
        return dict(self.request.state.form)

    @cached_property
    def overview(self) -> Overview:
        return Overview.at(time.time(), self.app.watch)

    def text(self, template: str, **values: Any) -> str:
        session = self.request.state.session
        return _TEMPLATES.get_template(f"{template}.html").render(
            say=self.words,
            csrf=session and session.csrf,
            overview=self.overview if session else None,
            url=self.request.url,
            max_counted=MAX_COUNTED,
            **values,
        )

    def page(self, template: str, status: int = 200, **values: Any) -> HTMLResponse:
        return HTMLResponse(self.text(template, **values), status)


def redirect(path: str) -> RedirectResponse:
    """Only ever to the console's own pages, since `path` may come from a form."""
    is_ours = path.startswith("/") and path[1:2] not in ("/", "\\") and path.isprintable()
    return RedirectResponse(path if is_ours else "/", 303)


Context = Annotated[RequestContext, Depends()]
