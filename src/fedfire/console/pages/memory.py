"""Near misses, and what a camera remembers of its scene."""

from fastapi import APIRouter, Response

from fedfire.console.context import Context, RequestContext, RequestRefused, redirect
from fedfire.console.pages.cameras import view_of
from fedfire.data.labels import label_named
from fedfire.model.annotation import as_jpeg
from fedfire.watch.client import LEARNT_AFTER_S, StoredPlace

routes = APIRouter()
_PAGE = 24


@routes.get("/near-misses")
def near_misses(context: Context, camera: str = "", after: str = "", marked: str = "") -> Response:
    found = context.app.watch.memory.near_misses(camera or None)
    first = next((at + 1 for at, each in enumerate(found) if each.place.id == after), 0)
    return context.page(
        "near_misses",
        near_misses=found[first : first + _PAGE],
        has_older=len(found) > first + _PAGE,
        marked=marked,
    )


@routes.get("/near-misses/{id}/frame.jpg")
def frame(context: Context, id: str) -> Response:
    return Response(_frame(context, id), media_type="image/jpeg")


@routes.post("/near-misses/{id}/mark")
def mark(context: Context, id: str) -> Response:
    """An empty mark undoes."""
    stored, app, word = _place(context, id), context.app, context.form.get("mark")
    if label := label_named(word or ""):
        box = stored.place.seen.box
        app.marks.keep_frame(id, stored.utc, stored.camera, _frame(context, id), box, label)
    elif word == "":
        app.marks.undo(id)
    else:
        raise RequestRefused(400, "bad request")
    app.watch.memory.mark(stored, label or "")
    return redirect(context.form.get("back") or "/near-misses")


@routes.get("/cameras/{key}/memory")
def memory(context: Context, key: str) -> Response:
    view = view_of(context, key)
    remembered = context.app.watch.memory.remembered(view.status.name)
    return context.page("memory", view=view, remembered=remembered, hours=LEARNT_AFTER_S // 3600)


@routes.get("/cameras/{key}/memory/{id}.jpg")
def look(context: Context, key: str, id: str) -> Response:
    picture = _place(context, id).place.picture
    return Response(as_jpeg(picture, max(picture.size)), media_type="image/jpeg")


@routes.post("/cameras/{key}/memory/forget")
def forget(context: Context, key: str) -> Response:
    """The place that the form names, or else all."""
    context.app.watch.memory.forget(view_of(context, key).status.name, context.form.get("id"))
    return redirect(f"/cameras/{key}/memory")


def _place(context: RequestContext, id: str) -> StoredPlace:
    if not (stored := context.app.watch.memory.get(id)):
        raise RequestRefused(404, "not found")
    return stored


def _frame(context: RequestContext, id: str) -> bytes:
    if not (content := context.app.watch.memory.frame(id)):
        raise RequestRefused(404, "not found")
    return content
