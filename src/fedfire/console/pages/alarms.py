"""The list of alarms, one alarm, and what a person says of it."""

import re
import threading
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import FileResponse, StreamingResponse

from fedfire.console.context import Context, RequestContext, RequestRefused, redirect
from fedfire.console.marks import PicturesDeleted
from fedfire.console.timeline import Timeline
from fedfire.console.training_crops import CROPS_PER_MARK
from fedfire.data.labels import label_named
from fedfire.storage.spreadsheet import BYTE_ORDER_MARK, csv_lines
from fedfire.watch.client import (
    CLIP_DELAY_S,
    Incident,
    IncidentFilter,
    utc_text,
)

routes = APIRouter()
Number = Annotated[int | None, Query(ge=1, lt=2**62)]
_PAGE = 25
MAX_NOTE = 500
_COLUMNS = ("utc", "camera", "kind", "label", "score", "ended_utc", "end_reason")


def _selection(
    show: str = "", camera: str = "", mark: str = "", first: str = "", last: str = ""
) -> IncidentFilter:
    """Days are the console machine's own, as are the times that the pages show."""

    def midnight(day: str, later: int) -> str | None:
        try:
            start = day and datetime.combine(date.fromisoformat(day) + timedelta(later), time())
            return utc_text(start.timestamp()) if start else None
        except (ValueError, OverflowError, OSError) as error:
            raise RequestRefused(400, "bad day") from error

    return IncidentFilter(
        kind="fault" if show == "faults" else "alarm",
        label=None if show in ("", "faults") else show,
        camera=camera or None,
        mark={"": None, "none": ""}.get(mark, mark),
        from_utc=midnight(first, 0),
        until_utc=midnight(last, 1),
    )


Selected = Annotated[IncidentFilter, Depends(_selection)]


@routes.get("/alarms")
def alarms(
    context: Context, selection: Selected, before: Number = None, marked: str = ""
) -> Response:
    incidents = context.app.watch.incidents
    found = incidents.page(selection, before, _PAGE + 1)
    return context.page(
        "alarms",
        incidents=found[:_PAGE],
        older=found[_PAGE - 1].number if len(found) > _PAGE else None,
        cameras=incidents.cameras(),
        has=lambda one: one.snapshot and context.app.marks.file(one.id, one.snapshot),
        asked=context.request.query_params,
        just_marked=incidents.get(marked),
    )


@routes.get("/alarms.csv")
def export(context: Context, selection: Selected) -> Response:
    def lines() -> Iterator[str]:
        yield BYTE_ORDER_MARK + csv_lines([(*_COLUMNS, "acknowledged", "mark", "note", "incident")])
        for batch in context.app.watch.incidents.batches(selection):
            yield csv_lines(map(_row, batch))

    saved_as = {"Content-Disposition": 'attachment; filename="alarms.csv"'}
    return StreamingResponse(lines(), headers=saved_as, media_type="text/csv; charset=utf-8")


def _row(incident: Incident) -> tuple[object, ...]:
    seen = "" if incident.kind == "fault" else "no" if incident.news else "yes"
    mark = "false alarm" if incident.mark == "neutral" else incident.mark
    return (*(getattr(incident, name) for name in _COLUMNS), seen, mark, incident.note, incident.id)


@routes.get("/alarms/{id}")
def alarm(context: Context, id: str) -> Response:
    incident, app = _incident(context, id), context.app
    mark = app.marks.get(id)
    steps = app.watch.incidents.steps(id) or (mark.steps if mark else ())
    return context.page(
        "alarm",
        incident=incident,
        events=[event for event, _ in steps],
        filmed=[e for e, _ in steps[::-1] if e.snapshot and e.reason != "repeat"],
        has=lambda name: bool(name and app.marks.file(id, name)),
        timeline=Timeline.of(steps),
        older=next(
            iter(app.watch.incidents.page(IncidentFilter(incident.kind), incident.number, 1)), None
        ),
        weight=CROPS_PER_MARK,
        max_note=MAX_NOTE,
    )


@routes.get("/alarms/{id}/files/{name}")
def file(context: Context, id: str, name: str) -> Response:
    is_ours = re.fullmatch(r"\w+(\.\d+)?\.(jpg|mp4)", name)
    if not (found := is_ours and context.app.marks.file(_incident(context, id).id, name)):
        raise RequestRefused(404, "not found")
    return FileResponse(found)


@routes.post("/alarms/{id}/mark")
def mark(context: Context, id: str) -> Response:
    """A mark also acknowledges, and an empty one undoes."""
    incident, app, word = _incident(context, id), context.app, context.form.get("mark")
    label = label_named(word or "")
    if incident.kind != "alarm" or not (label or word == ""):
        raise RequestRefused(400, "bad request")
    if label:
        # What came after the page was drawn may be a real fire, and was not judged.
        shown = _shown(context) or incident.latest or 0
        steps = app.watch.incidents.steps(id, shown)
        try:
            app.marks.keep(incident, steps, label)
        except PicturesDeleted as error:
            raise RequestRefused(409, "pictures gone") from error
        app.watch.incidents.acknowledge(shown, id)
        later = threading.Timer(CLIP_DELAY_S, app.marks.complete, [id])
        later.daemon = True
        later.start()
    else:
        app.marks.undo(id)
    app.watch.incidents.set_mark(id, label or "")
    judged = steps if label == "neutral" else app.watch.incidents.steps(id)
    app.watch.memory.mark_alarm((event for event, _ in judged), label or "")
    return redirect(context.form.get("back") or f"/alarms/{id}")


@routes.post("/alarms/{id}/note")
def note(context: Context, id: str) -> Response:
    text = " ".join(context.form.get("note", "").replace("\0", " ").split())
    if len(text) > MAX_NOTE:
        raise RequestRefused(400, "long note", most=MAX_NOTE)
    context.app.watch.incidents.set_note(_incident(context, id).id, text)
    return redirect(f"/alarms/{id}")


@routes.post("/acknowledge")
def acknowledge(context: Context) -> Response:
    context.app.watch.incidents.acknowledge(_shown(context))
    return Response(status_code=204)  # The page stays as it is, and its next poll shows the change.


def _shown(context: RequestContext) -> int:
    """The number of the last event that the form's page knew of."""
    news = context.form.get("news", "")
    return int(news) if re.fullmatch(r"[0-9]{1,18}", news) else 0


def _incident(context: RequestContext, id: str) -> Incident:
    if not (incident := context.app.watch.incidents.get(id)):
        raise RequestRefused(404, "not found")
    return incident
