"""Checking a site's labels before it sends anything, by its model and by its ledger."""

import io
from collections.abc import Sequence

from fedfire.consortium.member_folder import MemberFolder
from fedfire.consortium.settings import SiteSettings
from fedfire.data.contact_sheet import draw_sheet
from fedfire.data.pictures import Picture
from fedfire.detector.label_check import doubtful_labels, paths_of, starter_at_hand
from fedfire.errors import DataError
from fedfire.federation.site.ledger import Ledger
from fedfire.model.model_file import Card
from fedfire.model.predictor import Predictor
from fedfire.progress import count, log
from fedfire.storage.atomic import PRIVATE, write_atomically

_PROVEN_PICTURES, _PROVEN_ACC = 50, 0.9


def check_labels(
    party_folder: MemberFolder, settings: SiteSettings, pictures: Sequence[Picture]
) -> None:
    """A label that a person has confirmed is not questioned again."""
    ledger, sheet = Ledger(party_folder.ledger), party_folder.path / "doubtful-labels.jpg"
    sent, confirmed = ledger.sent("evaluate") | ledger.sent("train"), ledger.confirmed()
    open_to_doubt = [p for p in pictures if confirmed.get(p.digest) != p.label]
    doubted = [
        picture
        for picture in open_to_doubt
        if (sent.get(picture.digest, picture.label) == "neutral") != (picture.label == "neutral")
    ]
    said = [
        f"This site has already sent {count(len(doubted), 'picture')} under the opposite label:"
        f" {paths_of(doubted)}."
    ] * bool(doubted)
    new = [picture for picture in open_to_doubt if picture.digest not in sent]
    if new and (predictor := _judge(party_folder, settings)):
        for doubt in doubtful_labels(predictor, new):
            said.append(doubt.sentence)
            doubted += doubt.pictures
    elif new:
        log.info("This site has no proven model yet with which to check its labels.")
    if not doubted:
        sheet.unlink(missing_ok=True)
        return
    content = io.BytesIO()
    draw_sheet(doubted).save(content, "JPEG", quality=90)
    write_atomically(sheet, content.getvalue(), PRIVATE)
    raise DataError(
        f"The labels look swapped or wrong, so nothing is sent. {' '.join(said)} {sheet} shows"
        " the pictures. Correct the labels or, if they are right, add --trust-labels."
    )


def _judge(party_folder: MemberFolder, settings: SiteSettings) -> Predictor | None:
    own = party_folder.models.open_in_use(settings)
    return own if own and _is_proven(own.card) else starter_at_hand(settings.backbone)


def _is_proven(card: Card) -> bool:
    match card.training.get("test"):
        case {"pictures": int(pictures), "acc": float(acc)} if pictures >= _PROVEN_PICTURES:
            return acc >= _PROVEN_ACC
    return bool(card.training.get("starter"))
