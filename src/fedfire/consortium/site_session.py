"""A site in one run: it answers the coordinator, logs what it sends, and keeps the model."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from fedfire.consortium.member_folder import MemberFolder
from fedfire.consortium.sent_log import SentLog
from fedfire.errors import FedfireError, ModelError, RunError
from fedfire.federation.final_model import FinalModel
from fedfire.federation.site.site import Site
from fedfire.federation.task import RESULT
from fedfire.model.model_file import Model
from fedfire.privacy import messages, refusals
from fedfire.privacy.roster import COORDINATOR
from fedfire.privacy.wire import Buffer
from fedfire.progress import log
from fedfire.recipes.interface import Recipe
from fedfire.storage.atomic import write_atomically

_OPEN_TO_THE_COORDINATOR = {"classes", "threshold", "tile_threshold", "training"}


@dataclass
class SiteSession:
    party_folder: MemberFolder
    site: Site
    sent: SentLog
    ending: Recipe | FedfireError | None = None
    """Once the run is over: the recipe of the model that came, or why none did."""

    def reply_to(self, request: Buffer) -> Buffer | None:
        try:
            is_result = messages.parse(request).kind == RESULT
            reply = self._take_result(request) if is_result else self.site.reply(request)
        except Exception as error:  # Whatever went wrong, only a fixed code may leave.
            log.warning("This site cannot answer: %s: %s", type(error).__name__, error)
            reply = None
            with suppress(refusals.Refusal):
                round = messages.verify(self.site.party, COORDINATOR, request).round
                reply = self.site.refuse(round, refusals.LocalFault())
        if reply is not None:
            self.sent.note_reply(self.site, reply)
        return reply

    def _take_result(self, request: Buffer) -> Buffer:
        party = self.site.party
        message = messages.verify(party, COORDINATOR, request)
        result = FinalModel.open(party, message)
        if not result.model_file:
            self.ending = RunError(
                "The run ended without a model, since too few sites could take part. This site's"
                " model is as it was."
            )
            return messages.sign(party, RESULT, message.round, COORDINATOR, [])
        try:
            recipe = self.site.recipe(result.plan)
            self._keep(recipe, result.model_file)
        except FedfireError as error:
            self.ending = RunError(f"The run's model is refused: {str(error).rstrip('.')}.")
            return self.site.refuse(message.round, refusals.OutsidePolicy())
        self.ending = recipe
        return messages.sign(party, RESULT, message.round, COORDINATOR, [])

    def _keep(self, recipe: Recipe, content: Buffer) -> None:
        file = self.party_folder.model
        incoming = file.with_name("incoming.safetensors")
        try:
            write_atomically(incoming, content)
            model = Model.load(incoming)
            theirs, own = (
                card.model_dump(exclude=_OPEN_TO_THE_COORDINATOR)
                for card in (model.card, recipe.card)
            )
            if theirs != own:
                raise refusals.OutsidePolicy("it is not the model that the plan describes")
            recipe.scoring(model)  # Refuses tensors that do not fit.
            if _is_sound(file) and (old := file.read_bytes()) != content:
                write_atomically(file.with_name("previous.safetensors"), old)
            incoming.replace(file)
            model.card.log_warnings()
        finally:
            incoming.unlink(missing_ok=True)


def _is_sound(model_file: Path) -> bool:
    """A damaged model must not take the place of a sound previous one."""
    try:
        Model.load(model_file)
    except ModelError:
        return False
    return True
