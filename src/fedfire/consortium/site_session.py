"""A site in one run: it answers the coordinator, logs what it sends, and keeps the model."""

from contextlib import suppress
from dataclasses import dataclass, field

from fedfire.consortium.member_folder import MemberFolder
from fedfire.consortium.private_link import NoModel, Notices, disclose, enclose, is_private
from fedfire.consortium.sent_log import SentLog
from fedfire.errors import FedfireError, RunError
from fedfire.federation.final_model import FinalModel
from fedfire.federation.site.site import Site
from fedfire.federation.task import READY, RESULT
from fedfire.model.model_file import Model
from fedfire.privacy import messages, refusals
from fedfire.privacy.roster import COORDINATOR
from fedfire.privacy.wire import Buffer
from fedfire.progress import log
from fedfire.recipes.interface import Recipe
from fedfire.storage.atomic import write_atomically

_NO_MODEL: dict[NoModel | None, str] = {
    None: "too few sites could take part, or the coordinator held its model back",
    "too few sites": "too few sites could take part. Start this site again for the next run",
    "held": "the coordinator found its model worse than the best so far. Check this site's labels",
    "failed": "a site sent faulty data",
}


@dataclass
class SiteSession:
    party_folder: MemberFolder
    site: Site
    sent: SentLog
    lost_ledger: bool = False
    """The operator knows that the ledger lacks what the site sent before."""
    ending: Recipe | FedfireError | None = None
    """Once the run is over: the recipe of the model that came, or why none did."""
    summed_with: frozenset[str] = field(default_factory=frozenset)
    """The sites of the last sum that this site agreed to in the run."""

    def reply_to(self, request: Buffer) -> Buffer | None:
        party, notices = self.site.party, None
        try:
            if is_private(request):
                request, notices = disclose(party, COORDINATOR, request)
            reply = self._answer(request, notices)
        except Exception as error:  # Whatever went wrong, only a fixed code may leave.
            log.warning("This site cannot answer: %s: %s", type(error).__name__, error)
            reply = None
            with suppress(refusals.Refusal):
                round = messages.verify(party, COORDINATOR, request).round
                reply = self.site.refuse(round, refusals.LocalFault())
        if reply is None:
            return None
        self.sent.note_reply(self.site, reply)
        return reply if notices is None else enclose(party, COORDINATOR, reply)

    def _answer(self, request: Buffer, notices: Notices | None) -> Buffer | None:
        for withdrawal in self.party_folder.withdrawals.add(notices.withdrawals if notices else ()):
            log.warning(
                "%s The sums that it was in now hide the other sites less well.",
                withdrawal.sentence,
            )
        if (kind := messages.parse(request).kind) == RESULT:
            return self._take_result(request, notices)
        if refusal := self._objection(kind, notices):
            round = messages.verify(self.site.party, COORDINATOR, request).round
            log.warning("%s does not take part: %s", self.site.name, refusal)
            self.site.last_refusal = str(refusal)
            return self.site.refuse(round, refusal)
        return self.site.reply(request)

    def _objection(self, kind: str, notices: Notices | None) -> refusals.Refusal | None:
        site_data, file = self.site.site_data, self.party_folder.settings_file
        if notices is None and not site_data.policy.allow_old_coordinator:
            return refusals.OutsidePolicy(
                "the coordinator runs the first release of fedfire, which has no round keys and no"
                " limits on evaluations. It must upgrade. To do without those rules, set"
                f" allow_old_coordinator = true in {file}."
            )
        is_known = kind == READY and notices and notices.is_in_sums
        if is_known and not self.lost_ledger and not site_data.ledger.training_sums():
            return refusals.LostLedger(
                "the consortium's sums hold pictures from a site of this name, but its ledger is"
                " empty, so the same pictures could be sent a second time. Restore"
                f" {self.party_folder.ledger} from a backup. With no backup, take out every picture"
                f" that was sent before, and set lost_ledger = true in {file}."
            )
        return None

    def _take_result(self, request: Buffer, notices: Notices | None) -> Buffer:
        party, journal = self.site.party, self.site.journal
        message = messages.verify(party, COORDINATOR, request)
        result = FinalModel.open(party, message)
        journal.forget_secrets(message.round)
        if notices and notices.sums is not None:
            sent = frozenset(self.site.site_data.ledger.training_sums())
            self.party_folder.withdrawals.note_unused_sums(sent.difference(notices.sums))
        if not result.model_file:
            own, why = self.site.last_refusal, _NO_MODEL[notices.no_model if notices else None]
            self.ending = RunError(
                f"The run ended without a model, since {why}. This site's model is as it was."
                f"{f' Its last refusal was: {own}' * bool(own)}"
            )
            return messages.sign(party, RESULT, message.round, COORDINATOR, [])
        try:
            recipe = self.site.recipe(result.plan)
            self._keep_as_candidate(recipe, result.model_file)
        except FedfireError as error:
            self.ending = RunError(f"The run's model is refused: {str(error).rstrip('.')}.")
            return self.site.refuse(message.round, refusals.OutsidePolicy())
        if last_training := journal.uploads(message.round - 1)[0]:
            self.summed_with = last_training.sites
        self.ending = recipe
        # The site tests the model later, so that not even the time of this reply tells the outcome.
        return messages.sign(party, RESULT, message.round, COORDINATOR, [])

    def _keep_as_candidate(self, recipe: Recipe, content: Buffer) -> None:
        file = self.party_folder.models.candidate
        incoming = file.with_name("incoming.safetensors")
        try:
            write_atomically(incoming, content)
            model = Model.load(incoming)
            if not model.card.has_design_of(recipe.card):
                raise refusals.OutsidePolicy("it is not the model that the plan describes")
            recipe.scoring(model)  # Refuses tensors that do not fit.
            incoming.replace(file)
        finally:
            incoming.unlink(missing_ok=True)
