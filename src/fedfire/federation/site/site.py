"""A site's answers to the coordinator's requests: signed bytes in, signed bytes out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from fedfire.errors import FedfireError
from fedfire.federation.site.data import SiteData
from fedfire.federation.site.journal import Journal
from fedfire.federation.site.ledger import LedgerEntry
from fedfire.federation.task import MAX_RECEIPTS, READY, REFUSED, TASK, ReadyRequest, Task, unwrap
from fedfire.model.model_file import Model
from fedfire.privacy import messages, refusals
from fedfire.privacy.encoding import Encoded, Encoding
from fedfire.privacy.messages import Message
from fedfire.privacy.roster import COORDINATOR, Party
from fedfire.privacy.schemes.interface import Contributor, RoundContext
from fedfire.privacy.schemes.masked import LEFT_OUT
from fedfire.privacy.wire import Buffer, sha256, split, split_list
from fedfire.progress import log, track
from fedfire.recipes.interface import LocalWork, Recipe
from fedfire.recipes.plan import Plan


@dataclass(frozen=True)
class UploadSummary:
    """What a site computed for one round."""

    job: str
    pictures: int
    epsilon: float | None


@dataclass
class Site:
    party: Party
    site_data: SiteData
    journal: Journal
    recipe_for: Callable[[Plan], Recipe]
    """It gets only plans that the policy allows, and prepares the pictures."""
    earlier: Sequence[Party] = ()
    """The site's places in earlier rosters, under which it may still be owed a receipt."""
    served: dict[int, UploadSummary] = field(default_factory=dict)
    """By round, since the site was started. A plan's own count of rounds is only a promise."""

    @property
    def name(self) -> str:
        return self.party.roster.names[self.party.index]

    def reply(self, request: Buffer) -> Buffer | None:
        """What to send back. A refusal gives its fixed code, and a stranger gets nothing."""
        message = None
        try:
            message = messages.verify(self.party, COORDINATOR, request)
            return self.answer(message)
        except FedfireError as error:
            refusal = error if isinstance(error, refusals.Refusal) else refusals.LocalFault()
            routine = isinstance(error, refusals.TooFewPictures)
            (log.debug if routine else log.warning)("%s does not take part: %s", self.name, error)
            return self.refuse(message.round, refusal) if message else None

    def refuse(self, round: int, refusal: refusals.Refusal) -> Buffer:
        return messages.sign(self.party, REFUSED, round, COORDINATOR, [refusal.code])

    def answer(self, message: Message) -> Buffer:
        """The reply to a verified message, or a `Refusal`."""
        if message.kind == TASK:
            return self._upload(message)
        if message.kind == READY:
            self._get_ready(message)
        elif message.kind == LEFT_OUT:
            self._honour(self.party, message)
        else:
            return self._later_phase(message)
        return messages.sign(self.party, message.kind, message.round, COORDINATOR, [])

    def _get_ready(self, message: Message) -> None:
        invitation, receipts = split(message.body, 2)
        for receipt in split_list(receipts, MAX_RECEIPTS):
            for party in (self.party, *self.earlier):
                if messages.parse(receipt).roster == party.roster.digest:
                    self._honour(party, messages.verify(party, COORDINATOR, receipt))
        if (latest := self.journal.latest_round()) >= message.round:
            raise refusals.WrongRound(f"this site has reached round {latest} already")
        asked = ReadyRequest.from_bytes(invitation)
        self.recipe(asked.plan)
        self.site_data.for_training(
            asked.plan, self.party.roster.sum_id(message.round), asked.fresh
        )

    def _honour(self, party: Party, receipt: Message) -> None:
        """Free the pictures of an upload that can never be opened, or that was never sent."""
        agreed = self.journal.subjects(receipt.round, party.roster.digest)
        if TASK in agreed:
            round = RoundContext.from_bytes(agreed[TASK])
            if not _side(party).answer(round, LEFT_OUT, receipt.body, agreed).upload_is_void:
                return
        self.site_data.ledger.free(party.roster.sum_id(receipt.round), party.index)

    def recipe(self, plan: Plan) -> Recipe:
        self.site_data.policy.check(plan)
        recipe = self.recipe_for(plan)
        # The ledger goes by feature id, so a made-up one would let pictures into a second sum.
        if not recipe.has_backbone_of(plan):
            raise refusals.OutsidePolicy(
                "the plan names another backbone or other features than this site has"
            )
        return recipe

    def _upload(self, message: Message) -> Buffer:
        roster, number = self.party.roster, message.round
        content, attachment = unwrap(self.party, message)
        task = Task.from_bytes(content)
        config = task.config
        if config.scheme != roster.terms.scheme:
            raise refusals.WeakerScheme(
                f"the task asks for {config.scheme}, not {roster.terms.scheme}"
            )
        if len(self.served.keys() - {number}) > self.site_data.policy.max_rounds:
            raise refusals.OutsidePolicy("the site has served all its rounds, and an evaluation")
        if not roster.names.keys() >= set(config.cohort):
            raise refusals.BadCohort("the cohort holds a stranger")
        recipe = self.recipe(config.plan)
        encoding = config.encoding(recipe)
        round = RoundContext.of(
            roster, number, config.cohort, config.quorum, sha256([content]), encoding
        )
        protect = _side(self.party).admit(round, encoding, attachment)
        if (sent := self.journal.recall(number, TASK, round.to_bytes())) is not None:
            return sent
        encoded = self._compute(recipe, task, encoding, number)
        upload = messages.sign(self.party, TASK, number, COORDINATOR, protect(encoded))
        return self.journal.commit(number, TASK, round.to_bytes(), upload)

    def _compute(self, recipe: Recipe, task: Task, encoding: Encoding, round: int) -> Encoded:
        """The site's arrays. Their pictures are in the ledger before anything can be sent."""
        config, noise = task.config, task.config.noise(self.party.roster)
        sum_id = self.party.roster.sum_id(round)
        if config.job == "train":
            pictures = self.site_data.for_training(config.plan, sum_id, config.fresh)
            arrays = recipe.contribute(
                LocalWork(config.step, self.name, pictures, task.arrays, noise)
            )
        else:
            pictures = self.site_data.for_evaluation(config.plan, sum_id)
            classes = config.classes or config.plan.classes
            model = Model(recipe.card.model_copy(update={"classes": classes}), task.arrays)
            arrays = config.evaluation.contribute(recipe.scoring(model), classes, pictures, noise)
        encoded = encoding.encode(arrays)
        if recipe.plan.one_shot:
            feature_id = recipe.card.feature_id if config.job == "train" else None
            release = LedgerEntry(sum_id, self.party.index, feature_id, config.plan.epsilon)
            self.site_data.spend(pictures, release)
        self.served[round] = UploadSummary(config.job, len(pictures), config.plan.epsilon)
        return encoded

    def _later_phase(self, message: Message) -> Buffer:
        number, phase = message.round, message.kind
        agreed = self.journal.subjects(number)
        if TASK not in agreed:
            raise refusals.WrongRound(f"this site sent no upload in round {number}")
        answer = _side(self.party).answer(
            RoundContext.from_bytes(agreed[TASK]), phase, message.body, agreed
        )
        reply = messages.sign(self.party, phase, number, COORDINATOR, answer.body)
        return self.journal.commit(number, phase, answer.subject, reply)


def _side(party: Party) -> Contributor:
    return party.roster.terms.scheme_entry.contributor(party, track)
