"""What a site does with a coordinator's plans and models that it cannot trust."""

import pytest

from fedfire.consortium.member_folder import MemberHome
from fedfire.consortium.recipe_factory import Workshop
from fedfire.consortium.sent_log import SentLog
from fedfire.consortium.settings import SiteSettings
from fedfire.consortium.site_session import Delegate
from fedfire.errors import RunError
from fedfire.federation.task import REFUSED, RESULT, Invitation, wrap
from fedfire.model.model_file import Backbone, Model
from fedfire.privacy import messages
from fedfire.privacy.refusals import OutsidePolicy
from fedfire.privacy.roster import COORDINATOR
from fedfire.privacy.wire import enc
from fedfire.recipes.plan import FedavgPlan
from tests.support.consortium import PLAN, Adding, Consortium
from tests.support.parties import party


@pytest.fixture
def consortium(tmp_path):
    return Consortium(tmp_path, "masked")


@pytest.fixture
def delegate(consortium, tmp_path):
    return Delegate(MemberHome(tmp_path), consortium.site(1), SentLog(tmp_path / "sent.log"))


def result(consortium, content):
    plan = Invitation(plan=PLAN).model_dump_json()
    ask = wrap(consortium.roster, 2, RESULT, enc(plan, content), [1], {})
    sender = party(consortium.roster, COORDINATOR)
    return messages.sign(sender, RESULT, 2, 1, ask.body(1), ask.preamble)


def model_file(folder, **changes):
    Model(Adding.card.model_copy(update=changes), {}).save(folder / "offered")
    return (folder / "offered").read_bytes()


def test_any_fault_leaves_as_a_fixed_code(consortium, delegate, monkeypatch, caplog):
    def fail(self, work):
        raise OSError("secret-name.jpg")

    monkeypatch.setattr(Adding, "contribute", fail)
    assert messages.parse(delegate.reply_to(consortium.task(1))).body == enc("fault at the site")
    assert "secret-name.jpg" in caplog.text
    assert delegate.reply_to(b"not a message") is None
    (line,) = delegate.home.sent_log.read_text().splitlines()
    assert "Round 1: sent the refusal 'fault at the site'" in line


def test_a_new_model_keeps_the_one_before_and_a_bad_one_replaces_nothing(
    consortium, delegate, tmp_path
):
    first, second = (model_file(tmp_path, threshold=t) for t in (0.4, 0.6))
    for content in (first, second, second):
        assert messages.parse(delegate.reply_to(result(consortium, content))).kind == RESULT
    other = model_file(tmp_path, backbone=Backbone(name="enormous", sha256=None))
    for content in (b"junk", other):
        assert messages.parse(delegate.reply_to(result(consortium, content))).kind == REFUSED
        assert isinstance(delegate.ending, RunError)
    assert delegate.home.model.read_bytes() == second
    assert (tmp_path / "previous.safetensors").read_bytes() == first


def test_a_damaged_model_does_not_become_the_previous_one(consortium, delegate, tmp_path):
    first, second, third = (model_file(tmp_path, threshold=t) for t in (0.4, 0.5, 0.6))
    for content in (first, second):
        delegate.reply_to(result(consortium, content))
    delegate.home.model.write_bytes(second[:-9])
    delegate.reply_to(result(consortium, third))
    assert delegate.home.model.read_bytes() == third
    assert (tmp_path / "previous.safetensors").read_bytes() == first


def test_a_result_from_a_stranger_ends_nothing(delegate, tmp_path):
    stranger = Consortium(tmp_path / "other", "masked")
    assert delegate.reply_to(result(stranger, model_file(tmp_path))) is None
    assert delegate.ending is None


def test_a_plan_cannot_pair_an_allowed_digest_with_another_network(backbone):
    settings = SiteSettings(address="localhost:1", recipes="solve fedavg", backbone=backbone)
    workshop = Workshop(settings, [])
    dinov2, resnet = workshop._solve.plan.backbone.id, workshop._networks["resnet18"].sha256
    for name, sha256 in [("resnet152", resnet), ("resnet18", dinov2)]:
        plan = FedavgPlan.model_construct(backbone=Backbone(name=name, sha256=sha256))
        assert sha256 in workshop.policy.backbones
        with pytest.raises(OutsidePolicy):
            workshop.recipe_for(plan)
