"""The list of alarms, one alarm, and what a person says of it."""

import re
import threading
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Annotated

from fastapi import APIRouter, Depends, Query, Response
from fastapi.responses import FileResponse, StreamingResponse

from fedfire.console.context import Refused, Visit, Visitor, go_to
from fedfire.console.marks import Gone
from fedfire.console.timeline import Timeline
from fedfire.console.training_crops import WEIGHT
from fedfire.data.labels import label_named
from fedfire.storage.spreadsheet import BYTE_ORDER_MARK, csv_lines
from fedfire.watch.capture.clip_buffer import AFTER_S
from fedfire.watch.events.event import utc_text
from fedfire.watch.events.incidents import Incident, Selection

routes = APIRouter()
Number = Annotated[int | None, Query(ge=1, lt=2**62)]
_PAGE = 25
MOST_NOTE = 500
_COLUMNS = ("utc", "camera", "kind", "label", "score", "ended_utc", "end_reason")


def _selection(
    show: str = "", camera: str = "", mark: str = "", first: str = "", last: str = ""
) -> Selection:
    """Days are the console machine's own, as are the times that the pages show."""

    def midnight(day: str, later: int) -> str | None:
        try:
            start = day and datetime.combine(date.fromisoformat(day) + timedelta(later), time())
            return utc_text(start.timestamp()) if start else None
        except (ValueError, OverflowError, OSError) as error:
            raise Refused(400, "bad day") from error

    return Selection(
        kind="fault" if show == "faults" else "alarm",
        label=None if show in ("", "faults") else show,
        camera=camera or None,
        mark={"": None, "none": ""}.get(mark, mark),
        from_utc=midnight(first, 0),
        until_utc=midnight(last, 1),
    )


Selected = Annotated[Selection, Depends(_selection)]


@routes.get("/alarms")
def alarms(visit: Visit, selection: Selected, before: Number = None, marked: str = "") -> Response:
    incidents = visit.desk.incidents
    found = incidents.page(selection, before, _PAGE + 1)
    return visit.page(
        "alarms",
        incidents=found[:_PAGE],
        older=found[_PAGE - 1].number if len(found) > _PAGE else None,
        cameras=incidents.cameras(),
        has=lambda one: one.snapshot and visit.desk.marks.file(one.id, one.snapshot),
        asked=visit.request.query_params,
        just_marked=incidents.get(marked),
    )


@routes.get("/alarms.csv")
def export(visit: Visit, selection: Selected) -> Response:
    def lines() -> Iterator[str]:
        yield BYTE_ORDER_MARK + csv_lines([(*_COLUMNS, "acknowledged", "mark", "note", "incident")])
        for batch in visit.desk.incidents.batches(selection):
            yield csv_lines(map(_row, batch))

    saved_as = {"Content-Disposition": 'attachment; filename="alarms.csv"'}
    return StreamingResponse(lines(), headers=saved_as, media_type="text/csv; charset=utf-8")


def _row(incident: Incident) -> tuple[object, ...]:
    seen = "" if incident.kind == "fault" else "no" if incident.news else "yes"
    mark = "false alarm" if incident.mark == "neutral" else incident.mark
    return (*(getattr(incident, name) for name in _COLUMNS), seen, mark, incident.note, incident.id)


@routes.get("/alarms/{id}")
def alarm(visit: Visit, id: str) -> Response:
    incident, desk = _incident(visit, id), visit.desk
    mark = desk.marks.get(id)
    steps = desk.incidents.steps(id) or (mark.steps if mark else ())
    return visit.page(
        "alarm",
        incident=incident,
        events=[event for event, _ in steps],
        filmed=[e for e, _ in steps[::-1] if e.snapshot and e.reason != "repeat"],
        has=lambda name: bool(name and desk.marks.file(id, name)),
        timeline=Timeline.of(steps),
        older=next(iter(desk.incidents.page(Selection(incident.kind), incident.number, 1)), None),
        weight=WEIGHT,
        most_note=MOST_NOTE,
    )


@routes.get("/alarms/{id}/files/{name}")
def file(visit: Visit, id: str, name: str) -> Response:
    is_ours = re.fullmatch(r"\w+(\.\d+)?\.(jpg|mp4)", name)
    if not (found := is_ours and visit.desk.marks.file(_incident(visit, id).id, name)):
        raise Refused(404, "not found")
    return FileResponse(found)


@routes.post("/alarms/{id}/mark")
def mark(visit: Visit, id: str) -> Response:
    """A mark also acknowledges, and an empty one undoes."""
    incident, desk, word = _incident(visit, id), visit.desk, visit.form.get("mark")
    label = label_named(word or "")
    if incident.kind != "alarm" or not (label or word == ""):
        raise Refused(400, "bad request")
    if label:
        # What came after the page was drawn may be a real fire, and was not judged.
        shown = _shown(visit) or incident.latest or 0
        try:
            desk.marks.keep(incident, desk.incidents.steps(id, shown), label)
        except Gone as error:
            raise Refused(409, "pictures gone") from error
        desk.incidents.acknowledge(shown, id)
        later = threading.Timer(2 * AFTER_S + 2, desk.marks.complete, [id])
        later.daemon = True
        later.start()
    else:
        desk.marks.undo(id)
    desk.incidents.set_mark(id, label or "")
    return go_to(visit.form.get("back") or f"/alarms/{id}")


@routes.post("/alarms/{id}/note")
def note(visit: Visit, id: str) -> Response:
    text = " ".join(visit.form.get("note", "").replace("\0", " ").split())
    if len(text) > MOST_NOTE:
        raise Refused(400, "long note", most=MOST_NOTE)
    visit.desk.incidents.set_note(_incident(visit, id).id, text)
    return go_to(f"/alarms/{id}")


@routes.post("/acknowledge")
def acknowledge(visit: Visit) -> Response:
    visit.desk.incidents.acknowledge(_shown(visit))
    return Response(status_code=204)  # The page stays as it is, and its next poll shows the change.


def _shown(visit: Visitor) -> int:
    """The number of the last event that the form's page knew of."""
    news = visit.form.get("news", "")
    return int(news) if re.fullmatch(r"[0-9]{1,18}", news) else 0


def _incident(visit: Visitor, id: str) -> Incident:
    if not (incident := visit.desk.incidents.get(id)):
        raise Refused(404, "not found")
    return incident
