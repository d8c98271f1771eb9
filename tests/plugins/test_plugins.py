"""The example package, the manual's own recipe, and plug-ins with mistakes in them."""

import re
import shutil
import sys
import textwrap
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import fedfire
from fedfire import plugins
from fedfire.consortium.recipe_factory import RecipeFactory
from fedfire.consortium.settings import SiteSettings
from fedfire.consortium.site_models import SiteModels
from fedfire.data.scenes import SITES
from fedfire.detector.export import export
from fedfire.errors import FedfireError, ModelError, RunError, UsageError
from fedfire.federation.site.policy import Policy
from fedfire.federation.task import ReadyQuestion
from fedfire.model.model_file import Model
from fedfire.model.self_check import probe
from fedfire.privacy.refusals import OutsidePolicy
from fedfire.runs.settings import resolve
from tests.support.deployment import Deployment
from tests.support.plugins import install
from tests.support.runs import model_digest, new_recipe

LOGISTIC = {"recipe": "logistic", "features": "colours", "rounds": 2, "backbone": None}


@pytest.fixture
def example(monkeypatch, tmp_path):
    install(monkeypatch, tmp_path / "installed")


def save_untrained(file, **options):
    """A model of the example's recipe, with these options on its card."""
    recipe = new_recipe(resolve(LOGISTIC), [])
    plan = recipe.plan.model_dump(mode="json")
    plan["options"] |= options
    card = recipe.card.model_copy(update={"training": {"plan": plan}})
    Model(card, recipe.broadcast(recipe.initial_state())).save(file)


def site_listing(recipes="logistic", features="colours"):
    return SiteSettings(address="127.0.0.1:1", recipes=recipes, features=features)


def test_the_public_names():
    assert plugins.__all__ == ["BackbonePlugin", "Example", "RecipePlugin", "RecipeSetup"]


@pytest.mark.usefixtures("example")
def test_the_example_trains_in_a_consortium_and_a_site_that_has_not_listed_it_refuses(
    tmp_path, scenes, backbone, train
):
    *willing, unwilling = SITES
    deployment = Deployment(tmp_path, SITES, "masked", backbone)
    for name in SITES:
        shutil.copytree(scenes / name, deployment.data(name))
    for name in willing:
        deployment.allow(name, ["logistic"], "features = 'colours'\n")
    flags = {"recipe": "logistic", "features": "colours", "rounds": 2, "recipe_options": "lr=2"}
    ends = deployment.run(SITES, trust_labels=True, **flags)
    alike = train([scenes / name for name in willing], tmp_path / "alike", scheme="plain", **flags)
    assert ends["coordinator"].scheme == "masked"
    assert {model_digest(tmp_path / name) for name in willing} == {model_digest(alike.model)}
    assert ends["coordinator"].rounds[0].absent == {unwilling: "outside the site's policy"}
    assert "logistic is not listed under recipes" in str(ends[unwilling])
    assert "update" not in (tmp_path / unwilling / "sent.log").read_text()
    assert Model.load(alike.model).tensors.keys() == {"weights"}

    shutil.rmtree(tmp_path / "installed")
    assert not next(iter(deployment.party_folder.runs.newest_first())).is_one_shot
    with pytest.raises(ModelError, match="install the plug-in"):
        fedfire.Detector(alike.model)


@pytest.mark.usefixtures("example")
def test_a_site_imports_nothing_that_it_has_not_listed(monkeypatch, tmp_path, backbone):
    recipe, features = (
        ReadyQuestion(plan=new_recipe(resolve(given), []).plan).to_text().encode()
        for given in (LOGISTIC, {"features": "colours"})
    )
    for name in [name for name in sys.modules if name.startswith("fedfire_example")]:
        monkeypatch.delitem(sys.modules, name)
    settings = SiteSettings(address="127.0.0.1:1", backbone=backbone)
    with pytest.raises(OutsidePolicy, match="not listed under recipes"):
        settings.check(ReadyQuestion.from_bytes(recipe).plan)
    with pytest.raises(OutsidePolicy, match="under features"):
        RecipeFactory(settings).recipe_for(ReadyQuestion.from_bytes(features).plan)
    assert "fedfire_example" not in sys.modules

    install(monkeypatch, tmp_path / "later", version="1.1")
    with pytest.raises(OutsidePolicy, match=r"1\.1 is installed, and the plan is for .* 1\.0"):
        Policy(recipes="logistic").check(ReadyQuestion.from_bytes(recipe).plan)
    install(monkeypatch, tmp_path / "rival", name="rival")
    with pytest.raises(ModelError, match="Uninstall one"):
        resolve(LOGISTIC)


@pytest.mark.usefixtures("example")
@pytest.mark.parametrize(
    ("listed", "module"),
    [({"recipes": "solve"}, "logistic"), ({"features": "dinov2-small"}, "colours")],
)
def test_a_model_file_makes_a_site_import_nothing_that_it_has_not_listed(
    monkeypatch, tmp_path, caplog, listed, module
):
    models = SiteModels(tmp_path)
    save_untrained(models.in_use)
    save_untrained(models.candidate, lr=1.0)
    monkeypatch.delitem(sys.modules, f"fedfire_example.{module}")
    monkeypatch.delattr(f"fedfire_example.{module}")
    assert models.open_in_use(site_listing(**listed)) is None
    assert f"list it under {next(iter(listed))}" in caplog.text
    with pytest.raises(RunError, match=f"needs the plug-in '{module}'"):
        models.adopt_or_hold(site_listing(**listed), [])
    assert f"fedfire_example.{module}" not in sys.modules
    assert models.open_in_use(site_listing()).card.recipe == "logistic"


@pytest.mark.usefixtures("example")
def test_a_site_that_lists_only_plug_ins_still_opens_a_model_of_fedfires_own(solved, backbone):
    settings = site_listing().model_copy(update={"backbone": backbone})
    assert SiteModels(solved.model.parent).open_in_use(settings).card.recipe == "solve"


@pytest.mark.usefixtures("example")
@pytest.mark.parametrize(
    ("options", "member", "value", "cause"),
    [
        ({"momentum": 2.0}, "rounds", 1, r"cannot open this model \(ValueError: momentum must"),
        ({"lr": 2.5}, "options", {"lr": 4, "momentum": 0.9}, "lr is 2.5, and must be a whole"),
        ({}, "classifier", lambda *_: 1 / 0, r"cannot open this model \(ZeroDivisionError"),
        ({}, "classifier", lambda *_: lambda _: 1 / 0, r"failed \(ZeroDivisionError"),
    ],
)
def test_a_site_drops_a_model_that_the_plug_in_cannot_open(
    monkeypatch, tmp_path, options, member, value, cause
):
    models = SiteModels(tmp_path)
    save_untrained(models.candidate, **options)
    monkeypatch.setattr(f"fedfire_example.logistic.Logistic.{member}", value)
    with pytest.raises(RunError, match=cause):
        models.adopt_or_hold(site_listing(), [])
    assert not models.candidate.exists()


@pytest.mark.usefixtures("example")
def test_a_site_holds_a_model_that_gives_no_number_for_some_pictures(monkeypatch, tmp_path):
    models = SiteModels(tmp_path)
    save_untrained(models.in_use)
    save_untrained(models.candidate, lr=1.0)
    monkeypatch.setattr(
        "fedfire_example.logistic.Logistic.classifier",
        lambda *_: lambda example: [0, 0, 0 if example.image() == probe() else np.inf],
    )
    (objection,) = models.adopt_or_hold(site_listing(), []).objections
    assert "give finite logits" in objection
    assert models.held().objections == (objection,)


@pytest.mark.usefixtures("example")
def test_a_site_refuses_a_fraction_for_a_whole_option(monkeypatch):
    plan = new_recipe(resolve(LOGISTIC), []).plan
    monkeypatch.setattr("fedfire_example.logistic.Logistic.options", {"lr": 4, "momentum": 0.9})
    site_listing().check(plan.model_copy(update={"options": {"lr": 2, "momentum": 0}}))
    with pytest.raises(OutsidePolicy, match=r"lr is 2\.5, and must be a whole number"):
        site_listing().check(plan.model_copy(update={"options": {"lr": 2.5, "momentum": 0}}))


def test_an_entry_point_with_capitals_goes_by_its_name_in_lower_case(monkeypatch, tmp_path):
    points = {
        "fedfire.recipes": {"MyFit": "fedfire_example.logistic:Logistic"},
        "fedfire.backbones": {"RGB": "fedfire_example.colours:Colours"},
    }
    install(monkeypatch, tmp_path, **{"entry-points": points})
    plan = new_recipe(resolve(LOGISTIC | {"recipe": "MyFit", "features": "RGB"}), []).plan
    assert (plan.recipe, plan.backbone.name) == ("myfit", "rgb")
    site_listing("MyFit", "RGB").check(plan)


@pytest.mark.usefixtures("example")
def test_solve_learns_on_the_examples_backbone(train, scenes, tmp_path, monkeypatch):
    run = train(scenes / "town", tmp_path / "run", features="Colours")
    assert fedfire.evaluate(scenes / "town", model=run.model, split="all").auc > 0.8
    found = fedfire.Detector(run.model).detect(scenes / "town/fire/000.jpg")
    assert (found.label, bool(found.boxes)) == ("fire", True)
    with pytest.raises(UsageError, match="cannot be exported"):
        export(run.model, tmp_path / "model.onnx")
    with pytest.raises(UsageError, match="of the features dinov2-small"):
        train(scenes, tmp_path / "mixed", features="colours", base="starter")
    monkeypatch.setattr("fedfire_example.colours.Colours.revision", "2")
    with pytest.raises(ModelError, match="another backbone"):
        fedfire.Detector(run.model)


@pytest.mark.usefixtures("example")
def test_the_recipe_in_the_manual_works_as_it_is_printed(monkeypatch, tmp_path, scenes, train):
    page = (Path(__file__).parents[2] / "docs" / "plugins.md").read_text("utf-8")
    for kind, name in (("python", "nearest_mean.py"), ("toml", "pyproject.toml")):
        block = re.search(f"```{kind}\n(.*?)```", page, re.DOTALL)[1]
        (tmp_path / name).write_text(textwrap.dedent(block))
    install(monkeypatch, tmp_path / "manual", tmp_path)
    run = train(scenes, tmp_path / "run", recipe="nearest", features="colours")
    assert len(run.rounds) == 1
    assert "their mean features" in run.report.read_text("utf-8")
    assert fedfire.evaluate(scenes, model=run.model) == run.test
    assert fedfire.evaluate(scenes, model=run.model, split="all").auc > 0.7
    assert fedfire.Detector(run.model).detect(scenes / "town/fire/000.jpg").boxes == ()
    with pytest.raises(UsageError, match="cannot be exported"):
        export(run.model, tmp_path / "model.onnx")


@pytest.mark.usefixtures("example")
@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"recipe": "logisitc"}, "should be solve or fedavg or logistic"),
        ({"features": "colors"}, "--features cannot be 'colors'"),
        ({"recipe_options": "momentun=0"}, "Did you mean momentum"),
        ({"recipe_options": "lr=fast"}, "lr cannot be 'fast'. Give a number, as in lr=4.0"),
        ({"recipe_options": "lr=nan"}, "lr cannot be 'nan'"),
        ({"recipe_options": " Momentum = 1, "}, "refuses its options: momentum must be"),
        ({"epsilon": 4}, "--epsilon belongs to --recipe solve"),
        ({"lr": 1}, "--lr belongs to --recipe fedavg"),
    ],
)
def test_wrong_settings_are_refused(given, cause):
    with pytest.raises(UsageError, match=cause):
        new_recipe(resolve(LOGISTIC | given), [])


@pytest.mark.usefixtures("example")
@pytest.mark.parametrize(
    ("member", "value", "cause"),
    [
        ("logistic.Logistic", print, "is not a subclass of fedfire.plugins.RecipePlugin"),
        ("logistic.Logistic", plugins.RecipePlugin, "lacks these methods: classifier, contribute"),
        ("logistic.Logistic.reveals", None, "does not say what its sums reveal"),
        ("logistic.Logistic.start", lambda _: None, r"start\(\) returned no dict"),
        ("logistic.Logistic.shapes", lambda _: {"gradient": (2,)}, r"where \(2,\) was expected"),
        ("logistic.Logistic.update", lambda *_: {"weights": [np.nan]}, "not a finite number"),
        ("logistic.Logistic.classifier", lambda *_: lambda _: 0, "Have it give 3 logits"),
        ("logistic.Logistic.classifier", lambda *_: lambda _: [np.nan] * 3, "give finite logits"),
        ("colours.Colours.revision", None, "has no revision"),
        ("colours.Colours.tokens", lambda *_: np.ones((16, 3)), r"of shape \(16, 3\)"),
    ],
)
def test_a_mistake_in_a_plug_in_is_named(
    monkeypatch, train, scenes, tmp_path, caplog, member, value, cause
):
    import_module(f"fedfire_example.{member.partition('.')[0]}")
    monkeypatch.setattr(f"fedfire_example.{member}", value)
    try:
        train(scenes / "town", tmp_path / "run", **LOGISTIC | {"rounds": 1})
        said = caplog.text
    except FedfireError as error:
        said = str(error)
    assert re.search(cause, said)


def test_a_plug_in_that_cannot_be_imported_says_so_and_cannot_replace_solve(monkeypatch, tmp_path):
    points = {"fedfire.recipes": dict.fromkeys(["broken", "solve"], "no_such_module:Recipe")}
    install(monkeypatch, tmp_path, **{"entry-points": points})
    with pytest.raises(ModelError, match=r"broken of fedfire-example 1\.0 cannot be imported"):
        resolve({"recipe": "broken"})
    with pytest.raises(UsageError, match="belongs to a plug-in"):
        resolve({"recipe": "solve", "recipe_options": "a=1"})
