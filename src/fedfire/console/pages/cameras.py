"""The live view, a missed fire, and masks."""

import secrets
import time
from dataclasses import asdict

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse, PlainTextResponse

from fedfire.console.context import Context, RequestContext, RequestRefused, redirect
from fedfire.console.marks import SEEN
from fedfire.console.overview import CameraSummary
from fedfire.data.boxes import WHOLE, Box
from fedfire.data.labels import Label, label_named
from fedfire.watch.client import (
    MASK_KINDS,
    MaskKind,
    utc_text,
)

routes = APIRouter()
_FRESH_S = 10


@routes.get("/")
def cameras(context: Context) -> Response:
    context.app.watch.want_frames()
    return context.page("cameras")


@routes.get("/live")
def live(context: Context, frames: bool = False) -> Response:
    """What every open page asks for, once a second."""
    overview, say = context.overview, context.words
    if frames:
        context.app.watch.want_frames()
    views = {
        view.key: {
            "level": view.level,
            "state": say.term(view.alarm or view.fault or "watching"),
            "age": say("no frame") if view.age_s is None else say.age(view.age_s),
            "frame": view.frame_id,
            "boxes": [asdict(box) for box in view.status.boxes if view.alarm],
            "drawn": view.status.drawn if overview.is_watched else None,
            "drawn_by_kind": {
                kind: view.status.in_force(kind).drawn for kind in MASK_KINDS if overview.is_watched
            },
        }
        for view in overview.views
    }
    state = {"level": overview.level, "rings": overview.rings, "cameras": views}
    return JSONResponse(state | {"banner": context.text("banner")})


@routes.get("/cameras/{key}")
def camera(context: Context, key: str) -> Response:
    context.app.watch.want_frames()
    return context.page("camera", view=view_of(context, key))


@routes.get("/cameras/{key}/frame.jpg")
def frame(context: Context, key: str, held: str = "") -> Response:
    if (content := context.app.watch.frame(key)) is None:
        raise RequestRefused(404, "no frame")
    return Response(_held(context, key, held) if held else content, media_type="image/jpeg")


@routes.post("/cameras/{key}/hold")
def hold(context: Context, key: str) -> Response:
    """Sets the latest frame aside while a person draws on it."""
    context.app.held[key] = (name := secrets.token_hex(8)), _fresh(context, key)
    return PlainTextResponse(name)


@routes.post("/cameras/{key}/missed")
def missed(context: Context, key: str) -> Response:
    view, app, label = view_of(context, key), context.app, label_named(context.form.get("mark", ""))
    if label is None or label == "neutral":
        raise RequestRefused(400, "bad request")
    box, held = _box(context.form.get("corners", ""), label), context.form.get("held")
    content = _held(context, key, held) if held else _fresh(context, key)
    incident = app.watch.incidents.add_missed(view.status.name, utc_text(time.time()), SEEN)
    app.marks.keep_frame(incident.id, incident.utc, incident.camera, content, box, label)
    app.watch.memory.note_missed_fire(view.status.name, box or WHOLE)
    app.watch.incidents.set_mark(incident.id, label)
    return redirect(f"/alarms/{incident.id}")


@routes.get("/cameras/{key}/masks")
def masks(context: Context, key: str, kind: MaskKind = "masks") -> Response:
    view = view_of(context, key)
    drawn = context.app.watch.drawn_masks(view.status, kind)
    lines = "\n".join(" ".join(f"{x:g},{y:g}" for x, y in polygon) for polygon in drawn)
    return context.page("masks", view=view, kind=kind, lines=lines, complaint=None)


@routes.post("/cameras/{key}/masks")
def save_masks(context: Context, key: str, kind: MaskKind = "masks") -> Response:
    view, text = view_of(context, key), context.form.get("masks", "")
    try:
        lines = [line for line in text.splitlines() if line.strip()]
        context.app.watch.set_drawn_masks(view.status, lines, kind)
    except ValueError as error:
        complaint = context.words("bad masks", why=error)
        return context.page("masks", 400, view=view, kind=kind, lines=text, complaint=complaint)
    return redirect(f"/cameras/{key}/masks" + f"?kind={kind}" * (kind != "masks"))


def view_of(context: RequestContext, key: str) -> CameraSummary:
    if not (view := context.overview.view(key)):
        raise RequestRefused(404, "not found")
    return view


def _fresh(context: RequestContext, key: str) -> bytes:
    age_s, content = view_of(context, key).age_s, context.app.watch.frame(key)
    if age_s is None or age_s > _FRESH_S or content is None:
        raise RequestRefused(409, "old frame")
    return content


def _held(context: RequestContext, key: str, name: str) -> bytes:
    own, content = context.app.held.get(key, ("", b""))
    if own != name:
        raise RequestRefused(409, "bad request")
    return content


def _box(corners: str, label: Label) -> Box | None:
    if not corners.strip():
        return None
    try:
        x0, y0, x1, y1 = map(float, corners.replace(",", " ").split())
    except ValueError as error:
        raise RequestRefused(400, "bad box") from error
    if not all(0 <= edge <= 1 for edge in (x0, y0, x1, y1)) or x0 == x1 or y0 == y1:
        raise RequestRefused(400, "bad box")
    return Box(label, min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1))
