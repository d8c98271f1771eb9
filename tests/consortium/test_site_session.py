"""What a site does with a coordinator's plans and models that it cannot trust."""

from dataclasses import replace

import pytest

from fedfire.consortium.member_folder import MemberFolder
from fedfire.consortium.private_link import Notices, PrivateLink
from fedfire.consortium.recipe_factory import RecipeFactory
from fedfire.consortium.sent_log import SentLog
from fedfire.consortium.settings import SiteSettings
from fedfire.consortium.site_models import SiteModels
from fedfire.consortium.site_session import SiteSession
from fedfire.data.dataset import load_dataset
from fedfire.errors import RunError
from fedfire.federation.link import LocalLink, Requests
from fedfire.federation.task import READY, REFUSED, RESULT, ReadyRequest, wrap
from fedfire.model.backbones.registry import open_backbone
from fedfire.model.model_file import BackboneId, Model
from fedfire.privacy import messages
from fedfire.privacy.refusals import OutsidePolicy
from fedfire.privacy.roster import COORDINATOR
from fedfire.privacy.wire import enc
from fedfire.runs.settings import resolve
from tests.support.consortium import PLAN, POLICY, Adding, Consortium
from tests.support.parties import party
from tests.support.runs import new_recipe


@pytest.fixture
def consortium(tmp_path):
    return Consortium(tmp_path, "masked")


@pytest.fixture
def session(consortium, tmp_path):
    return SiteSession(MemberFolder(tmp_path), consortium.site(1), SentLog(tmp_path / "sent.log"))


def result(consortium, content):
    plan = ReadyRequest(plan=PLAN).model_dump_json()
    ask = wrap(consortium.roster, 2, RESULT, enc(plan, content), [1], {})
    sender = party(consortium.roster, COORDINATOR)
    return messages.sign(sender, RESULT, 2, 1, ask.body(1), ask.preamble)


def model_file(folder, **changes):
    Model(Adding.card.model_copy(update=changes), {}).save(folder / "offered")
    return (folder / "offered").read_bytes()


def test_any_fault_leaves_as_a_fixed_code(consortium, session, monkeypatch, caplog):
    def fail(self, work):
        raise OSError("secret-name.jpg")

    monkeypatch.setattr(Adding, "contribute", fail)
    assert messages.parse(session.reply_to(consortium.task(1))).body == enc("fault at the site")
    assert "secret-name.jpg" in caplog.text
    assert session.reply_to(b"not a message") is None
    (line,) = session.party_folder.sent_log.read_text().splitlines()
    assert "Round 1: sent the refusal 'fault at the site'" in line


def test_a_model_is_only_a_candidate_and_a_bad_one_replaces_nothing(consortium, session, tmp_path):
    sound = model_file(tmp_path, threshold=0.4)
    assert messages.parse(session.reply_to(result(consortium, sound))).kind == RESULT
    other = model_file(tmp_path, backbone=BackboneId(name="enormous", sha256=None))
    for content in (b"junk", other):
        assert messages.parse(session.reply_to(result(consortium, content))).kind == REFUSED
        assert isinstance(session.ending, RunError)
    assert session.party_folder.models.candidate.read_bytes() == sound
    assert not session.party_folder.model.exists()


def test_the_previous_model_is_never_the_same_one_nor_a_damaged_one(tmp_path):
    models = SiteModels(tmp_path)
    first, second, third = (model_file(tmp_path, threshold=t) for t in (0.4, 0.5, 0.6))
    for content in (first, second, second, third):
        if content is third:
            models.in_use.write_bytes(second[:-9])
        models.candidate.write_bytes(content)
        models._promote()
    assert (models.in_use.read_bytes(), models.previous.read_bytes()) == (third, first)


def test_a_coordinator_cannot_silence_a_site_with_a_threshold(solved, scenes, backbone, tmp_path):
    models, sound = SiteModels(tmp_path), Model.load(solved.model)
    sound.save(models.in_use)
    Model(sound.card.model_copy(update={"threshold": 0.99999}), sound.tensors).save(
        models.candidate
    )
    settings = SiteSettings(address="localhost:1", backbone=backbone)
    outcome = models.adopt_or_hold(settings, load_dataset([scenes]).pictures)
    assert "it catches 0 where" in outcome.objections[0]
    assert models.held().objections == outcome.objections
    assert Model.load(models.in_use).card == sound.card


@pytest.mark.parametrize("allowed", [False, True])
def test_an_old_coordinator_needs_the_operators_consent(consortium, session, caplog, allowed):
    policy = POLICY.model_copy(update={"allow_old_coordinator": allowed})
    session.site.site_data = replace(session.site.site_data, policy=policy)
    ready = consortium.request(1, READY, [ReadyRequest(plan=PLAN).model_dump_json(), []])
    assert messages.parse(session.reply_to(ready)).kind == (READY if allowed else REFUSED)
    assert ("allow_old_coordinator = true" in caplog.text) != allowed


def test_not_even_a_refusal_can_be_read_on_the_way(consortium, session):
    hub, seen = party(consortium.roster, COORDINATOR), []

    def serve(request):
        seen.extend(map(bytes, [request, reply := session.reply_to(request)]))
        return reply

    link = PrivateLink(LocalLink({"site-001": serve}), hub, lambda name: Notices())
    ((_, reply),) = link.exchange(
        Requests(["site-001"], lambda name: consortium.request(1, "view", [[1, 2, 3]]), 10**6)
    )
    assert messages.verify(hub, 1, reply).body == enc("wrong round")
    assert not [word for word in (b"view", b"wrong round") if word in b"".join(seen)]


def test_a_result_from_a_stranger_ends_nothing(session, tmp_path):
    stranger = Consortium(tmp_path / "other", "masked")
    assert session.reply_to(result(stranger, model_file(tmp_path))) is None
    assert session.ending is None


def test_a_plan_cannot_pair_an_allowed_digest_with_another_network(backbone):
    settings = SiteSettings(address="localhost:1", recipes="solve fedavg", backbone=backbone)
    factory, dinov2 = RecipeFactory(settings), open_backbone(backbone).id.sha256
    fedavg = resolve({"recipe": "fedavg", "size": 32})
    sound = new_recipe(fedavg, []).plan
    assert factory.recipe_for(sound).plan == sound
    for name, sha256 in [("resnet152", sound.backbone.sha256), ("resnet18", dinov2)]:
        plan = sound.model_copy(update={"backbone": BackboneId(name=name, sha256=sha256)})
        with pytest.raises(OutsidePolicy):
            factory.recipe_for(plan)
