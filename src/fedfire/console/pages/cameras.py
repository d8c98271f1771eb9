"""The live view, a missed fire, and masks."""

import secrets
import time

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse, PlainTextResponse

from fedfire.console.context import Refused, Visit, Visitor, go_to
from fedfire.console.marks import SEEN
from fedfire.console.overview import View
from fedfire.data.labels import Label, label_named
from fedfire.data.pictures import Box
from fedfire.watch.config import drawn_masks
from fedfire.watch.config.masks import Polygon, polygons
from fedfire.watch.events.event import utc_text

routes = APIRouter()
_FRESH_S = 10


@routes.get("/")
def cameras(visit: Visit) -> Response:
    visit.desk.board.want_frames()
    return visit.page("cameras")


@routes.get("/live")
def live(visit: Visit, frames: bool = False) -> Response:
    """What every open page asks for, once a second."""
    overview, say = visit.overview, visit.words
    if frames:
        visit.desk.board.want_frames()
    views = {
        view.key: {
            "level": view.level,
            "state": say.term(view.alarm or view.fault or "watching"),
            "age": say("no frame") if view.age_s is None else say.age(view.age_s),
            "frame": view.frame_id,
            "boxes": [box.model_dump() for box in view.status.boxes if view.alarm],
            "drawn": view.status.drawn if overview.is_watched else None,
        }
        for view in overview.views
    }
    state = {"level": overview.level, "rings": overview.rings, "cameras": views}
    return JSONResponse(state | {"banner": visit.text("banner")})


@routes.get("/cameras/{key}")
def camera(visit: Visit, key: str) -> Response:
    visit.desk.board.want_frames()
    return visit.page("camera", view=_view(visit, key))


@routes.get("/cameras/{key}/frame.jpg")
def frame(visit: Visit, key: str, held: str = "") -> Response:
    """It is read whole, since the watch may replace it at any moment."""
    file = visit.desk.board.frame_file(key) if key.isalnum() else None
    if not (file and file.exists()):
        raise Refused(404, "no frame")
    return Response(_held(visit, key, held) if held else file.read_bytes(), media_type="image/jpeg")


@routes.post("/cameras/{key}/hold")
def hold(visit: Visit, key: str) -> Response:
    """Sets the latest frame aside while a person draws on it."""
    visit.desk.held[key] = (name := secrets.token_hex(8)), _fresh(visit, key)
    return PlainTextResponse(name)


@routes.post("/cameras/{key}/missed")
def missed(visit: Visit, key: str) -> Response:
    view, desk, label = _view(visit, key), visit.desk, label_named(visit.form.get("mark", ""))
    if label is None or label == "neutral":
        raise Refused(400, "bad request")
    place, held = _place(visit.form.get("corners", ""), label), visit.form.get("held")
    content = _held(visit, key, held) if held else _fresh(visit, key)
    incident = desk.incidents.add_missed(view.status.name, utc_text(time.time()), SEEN)
    desk.marks.keep_missed(incident, content, place, label)
    desk.incidents.set_mark(incident.id, label)
    return go_to(f"/alarms/{incident.id}")


@routes.get("/cameras/{key}/masks")
def masks(visit: Visit, key: str) -> Response:
    view = _view(visit, key)
    drawn = drawn_masks.load(visit.desk.state).get(view.status.name, ())
    lines = "\n".join(" ".join(f"{x:g},{y:g}" for x, y in polygon) for polygon in drawn)
    return visit.page("masks", view=view, lines=lines, complaint=None)


@routes.post("/cameras/{key}/masks")
def save_masks(visit: Visit, key: str) -> Response:
    view, text = _view(visit, key), visit.form.get("masks", "")
    try:
        drawn: tuple[Polygon, ...] = polygons([line for line in text.splitlines() if line.strip()])
        polygons([*view.status.masks, *drawn])
    except ValueError as error:
        complaint = visit.words("bad masks", why=error)
        return visit.page("masks", 400, view=view, lines=text, complaint=complaint)
    drawn_masks.save(visit.desk.state, view.status.name, drawn)
    return go_to(f"/cameras/{key}/masks")


def _view(visit: Visitor, key: str) -> View:
    if not (view := visit.overview.view(key)):
        raise Refused(404, "not found")
    return view


def _fresh(visit: Visitor, key: str) -> bytes:
    if (age_s := _view(visit, key).age_s) is None or age_s > _FRESH_S:
        raise Refused(409, "old frame")
    return visit.desk.board.frame_file(key).read_bytes()


def _held(visit: Visitor, key: str, name: str) -> bytes:
    own, content = visit.desk.held.get(key, ("", b""))
    if own != name:
        raise Refused(409, "bad request")
    return content


def _place(corners: str, label: Label) -> Box | None:
    if not corners.strip():
        return None
    try:
        x0, y0, x1, y1 = map(float, corners.replace(",", " ").split())
    except ValueError as error:
        raise Refused(400, "bad box") from error
    if not all(0 <= edge <= 1 for edge in (x0, y0, x1, y1)) or x0 == x1 or y0 == y1:
        raise Refused(400, "bad box")
    return Box(label, min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1))
