"""What a site does with a coordinator's plans and models that it cannot trust."""

import pytest

from fedfire.consortium.member_folder import MemberFolder
from fedfire.consortium.recipe_factory import RecipeFactory
from fedfire.consortium.sent_log import SentLog
from fedfire.consortium.settings import SiteSettings
from fedfire.consortium.site_session import SiteSession
from fedfire.errors import RunError
from fedfire.federation.task import REFUSED, RESULT, ReadyRequest, wrap
from fedfire.model.backbones.registry import open_backbone
from fedfire.model.model_file import BackboneId, Model
from fedfire.privacy import messages
from fedfire.privacy.refusals import OutsidePolicy
from fedfire.privacy.roster import COORDINATOR
from fedfire.privacy.wire import enc
from fedfire.runs.settings import resolve
from tests.support.consortium import PLAN, Adding, Consortium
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


def test_a_new_model_keeps_the_one_before_and_a_bad_one_replaces_nothing(
    consortium, session, tmp_path
):
    first, second = (model_file(tmp_path, threshold=t) for t in (0.4, 0.6))
    for content in (first, second, second):
        assert messages.parse(session.reply_to(result(consortium, content))).kind == RESULT
    other = model_file(tmp_path, backbone=BackboneId(name="enormous", sha256=None))
    for content in (b"junk", other):
        assert messages.parse(session.reply_to(result(consortium, content))).kind == REFUSED
        assert isinstance(session.ending, RunError)
    assert session.party_folder.model.read_bytes() == second
    assert (tmp_path / "previous.safetensors").read_bytes() == first


def test_a_damaged_model_does_not_become_the_previous_one(consortium, session, tmp_path):
    first, second, third = (model_file(tmp_path, threshold=t) for t in (0.4, 0.5, 0.6))
    for content in (first, second):
        session.reply_to(result(consortium, content))
    session.party_folder.model.write_bytes(second[:-9])
    session.reply_to(result(consortium, third))
    assert session.party_folder.model.read_bytes() == third
    assert (tmp_path / "previous.safetensors").read_bytes() == first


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
