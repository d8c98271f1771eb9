"""A site: signed bytes in, signed bytes out, whatever the link."""

from collections.abc import Callable

from fedfire.detector.model import Model
from fedfire.errors import FedfireError
from fedfire.federation.holdings import Holdings
from fedfire.federation.journal import Journal
from fedfire.federation.ledger import Release
from fedfire.federation.task import READY, REFUSED, TASK, Invitation, Task, task_label
from fedfire.learning.plans import Plan
from fedfire.learning.recipe import Recipe, Work
from fedfire.privacy import messages, refusals
from fedfire.privacy.layout import Encoded, Layout
from fedfire.privacy.messages import Message
from fedfire.privacy.primitives import KEY_BYTES, decrypt, unseal
from fedfire.privacy.roster import COORDINATOR, Party
from fedfire.privacy.scheme import Round
from fedfire.privacy.schemes import sides_of
from fedfire.privacy.wire import Buffer, sha256, sized, split
from fedfire.progress import log


class Site:
    def __init__(
        self,
        party: Party,
        holdings: Holdings,
        journal: Journal,
        recipe_for: Callable[[Plan], Recipe],
    ) -> None:
        """`recipe_for` gets only plans that the policy allows, and prepares the pictures."""
        self.party = party
        self.name = party.roster.names[party.index]
        self._holdings = holdings
        self._journal = journal
        self._recipe_for = recipe_for
        self._scheme = sides_of(party.roster.terms.scheme)[0](party)
        self._rounds: set[int] = set()
        """Those served since the site was started. A plan's own count is only a promise."""

    def reply(self, request: Buffer) -> Buffer | None:
        """What to send back. A refusal gives its fixed code, and a stranger gets nothing."""
        message = None
        try:
            message = messages.verify(self.party, COORDINATOR, request)
            return self.answer(message)
        except FedfireError as error:
            refusal = error if isinstance(error, refusals.Refusal) else refusals.LocalFault()
            routine = isinstance(error, refusals.TooFewPictures)
            (log.debug if routine else log.warning)("%s sits out: %s", self.name, error)
            if message is None:
                return None
            return messages.sign(self.party, REFUSED, message.round, COORDINATOR, [refusal.code])

    def answer(self, message: Message) -> Buffer:
        """The reply to a verified message, or a `Refusal`."""
        if message.kind == READY:
            plan = Invitation.from_bytes(split(message.body, 1)[0]).plan
            self._recipe(plan)
            self._holdings.for_training(plan, self.party.roster.sum_id(message.round))
            return messages.sign(self.party, READY, message.round, COORDINATOR, [])
        if message.kind == TASK:
            return self._upload(message)
        return self._later_phase(message)

    def _recipe(self, plan: Plan) -> Recipe:
        self._holdings.policy.check(plan)
        recipe = self._recipe_for(plan)
        # The ledger goes by feature id, so a made-up one would let pictures into a second sum.
        if plan.feature_id != recipe.card.feature_id:
            raise refusals.OutsidePolicy("the plan names other features than this site computes")
        return recipe

    def _upload(self, message: Message) -> Buffer:
        roster, number = self.party.roster, message.round
        box, sealed_key, attachment = split(message.body, 3)
        label = task_label(roster, number)
        key = bytes(sized(unseal(self.party.keys.sealing, label, sealed_key), KEY_BYTES))
        content = decrypt(key, label, box)
        task = Task.from_bytes(content)
        brief = task.brief
        if brief.scheme != roster.terms.scheme:
            raise refusals.WeakerScheme(
                f"the task asks for {brief.scheme}, not {roster.terms.scheme}"
            )
        if len(self._rounds - {number}) > self._holdings.policy.max_rounds:
            raise refusals.OutsidePolicy("the site has served all its rounds, and an evaluation")
        if not roster.names.keys() >= set(brief.cohort):
            raise refusals.BadCohort("the cohort holds a stranger")
        recipe = self._recipe(brief.plan)
        layout = brief.layout(recipe)
        round = Round.of(roster, number, brief.cohort, brief.quorum, sha256([content]), layout)
        protect = self._scheme.admit(round, layout, attachment)
        if (sent := self._journal.recall(number, TASK, round.to_bytes())) is not None:
            return sent
        encoded = self._compute(recipe, task, layout, roster.sum_id(number))
        self._rounds.add(number)
        upload = messages.sign(self.party, TASK, number, COORDINATOR, protect(encoded))
        return self._journal.commit(number, TASK, round.to_bytes(), upload)

    def _compute(self, recipe: Recipe, task: Task, layout: Layout, sum_id: str) -> Encoded:
        """The site's arrays. Their pictures are in the ledger before anything can be sent."""
        brief, noise = task.brief, task.brief.noise(self.party.roster)
        if brief.job == "train":
            pictures = self._holdings.for_training(brief.plan, sum_id)
            arrays = recipe.contribute(Work(brief.step, self.name, pictures, task.arrays, noise))
        else:
            pictures = self._holdings.for_evaluation(brief.plan, sum_id)
            classes = brief.classes or brief.plan.classes
            model = Model(recipe.card.model_copy(update={"classes": classes}), task.arrays)
            arrays = brief.evaluation.contribute(recipe.scoring(model), classes, pictures, noise)
        encoded = layout.encode(arrays)
        if recipe.repeats_exactly:
            feature_id = recipe.card.feature_id if brief.job == "train" else None
            release = Release(sum_id, self.party.index, feature_id, brief.plan.epsilon)
            self._holdings.spend(pictures, release)
        return encoded

    def _later_phase(self, message: Message) -> Buffer:
        number, phase = message.round, message.kind
        agreed = self._journal.subjects(number)
        if TASK not in agreed:
            raise refusals.WrongRound(f"this site sent no upload in round {number}")
        answer = self._scheme.answer(Round.from_bytes(agreed[TASK]), phase, message.body, agreed)
        reply = messages.sign(self.party, phase, number, COORDINATOR, answer.body)
        if answer.upload_is_void:
            self._holdings.ledger.free(self.party.roster.sum_id(number), self.party.index)
            return reply
        return self._journal.commit(number, phase, answer.subject, reply)
