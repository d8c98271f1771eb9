"""The model in use, trying a picture, and replacing the model."""

import base64

from fastapi import APIRouter, Response

from fedfire.console.context import Refused, Visit, go_to
from fedfire.console.guard import MOST_BYTES
from fedfire.console.training_crops import WEIGHT
from fedfire.data.decoding import decode
from fedfire.errors import FedfireError, PictureError
from fedfire.model.annotation import annotate, as_jpeg

routes = APIRouter()
_SHOWN_PX = 1280


@routes.get("/try")
def try_page(visit: Visit) -> Response:
    return visit.page("try", most_bytes=MOST_BYTES["/try"])


@routes.post("/try")
def try_picture(visit: Visit) -> Response:
    try:
        image = decode(visit.request.state.body)
    except PictureError as error:
        raise Refused(400, "bad picture", why=error) from error
    scanner = visit.desk.workshop.scanner()
    found = scanner.judge(scanner.scan(image))
    image.thumbnail((_SHOWN_PX, _SHOWN_PX))
    marked = base64.b64encode(as_jpeg(annotate(image, found))).decode()
    return visit.page("tried", found=found, marked=marked, threshold=scanner.card.threshold)


@routes.get("/model")
def model(visit: Visit) -> Response:
    workshop, card, trouble = visit.desk.workshop, None, None
    try:
        card = workshop.scanner().card
    except FedfireError as error:
        trouble = str(error)
    offer = workshop.offer
    return visit.page(
        "model",
        workshop=workshop,
        card=card,
        trouble=trouble,
        offer=offer if offer and offer.against == workshop.loaded.current else None,
        marks=visit.desk.marks.count(),
        weight=WEIGHT,
        most_bytes=MOST_BYTES["/model/offer"],
    )


@routes.post("/model/offer")
def offer_file(visit: Visit, exported: bool = False) -> Response:
    visit.desk.workshop.offer_file(visit.request.state.body, exported)
    return Response(status_code=204)


@routes.post("/model/train")
def train(visit: Visit) -> Response:
    visit.desk.workshop.offer_trained()
    return go_to("/model")


@routes.post("/model/previous")
def previous(visit: Visit) -> Response:
    visit.desk.workshop.offer_previous()
    return go_to("/model")


@routes.post("/model/take")
def take(visit: Visit) -> Response:
    """Only the model whose comparison the person has seen."""
    workshop = visit.desk.workshop
    offer, name = workshop.offer, visit.form.get("name", "")
    if not offer or (offer.stage, offer.name, offer.against) != (
        "ready",
        name,
        workshop.loaded.current,
    ):
        raise Refused(409, "stale offer")
    if offer.replaces_a_consortiums and not visit.form.get("understood"):
        raise Refused(400, "replaces the consortium's")
    workshop.take(name)
    return go_to("/model")


@routes.post("/model/keep")
def keep(visit: Visit) -> Response:
    """Drops an offer, and a choice that the watch has not taken up."""
    workshop = visit.desk.workshop
    if not workshop.offer or workshop.offer.is_done:
        workshop.take(workshop.loaded.current)
    return go_to("/model")
