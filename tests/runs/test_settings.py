import pytest

from fedfire.errors import UsageError
from fedfire.runs.settings import read_config, resolve
from fedfire.simulation.setup import choose_terms


def test_the_preset_is_the_papers_figure_5():
    s = resolve({"preset": "paper"})
    assert (s.recipe, s.network, s.sites, s.rounds, s.local_epochs) == (
        "fedavg",
        "resnet18",
        10,
        20,
        3,
    )
    terms, sites_per_round = choose_terms(s, 10, [])
    assert (sites_per_round, terms.quorum, terms.scheme) == (6, 4, "threshold")
    assert (terms.aes_bits, terms.rsa_bits, terms.insecure_paper_parameters) == (128, 1024, True)


def test_flags_override_the_preset_and_the_quorum_follows():
    terms, _ = choose_terms(
        resolve({"preset": "paper", "sites_per_round": 3, "rsa_bits": 2048}), 10, []
    )
    assert (terms.quorum, terms.insecure_paper_parameters) == (3, False)
    assert resolve({"preset": "paper", "sites": 4}).sites_per_round == 4


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"shceme": "plain"}, "Did you mean scheme"),
        ({"scheme": "secret"}, "--scheme cannot be 'secret'"),
        ({"dropout": 1.5}, "--dropout cannot be"),
        ({"epsilon": float("nan")}, "--epsilon cannot be"),
        ({"rounds": 3}, "--rounds belongs to --recipe fedavg"),
        ({"recipe": "fedavg", "epsilon": 4}, "every weight in every round"),
        ({"recipe": "fedavg", "base": "run"}, "fedavg has none"),
        ({"partition": "dirichlet"}, "Add --sites"),
        ({"rsa_bits": 1024}, "can be broken"),
        ({"preset": "paper", "quorum": 7}, "quorum of 7 is more than the 6 sites"),
        ({"recipe": "fedavg", "sites_per_round": 11}, "more than the 10 sites"),
        ({"quorum": 5}, "at least 6"),
        ({"scheme": "threshold", "quorum": 1}, "would not hide"),
    ],
)
def test_wrong_settings_are_refused_with_the_reason(given, cause):
    with pytest.raises(UsageError, match=cause):
        choose_terms(resolve(given), 10, [])


def test_a_config_as_people_type_it(tmp_path):
    text = '\ufeff# Ours\r\nScheme = "Threshold"\r\n\r\ntarget-fpr = 0.02\r\nbase = "last"\r\n'
    (tmp_path / "run.toml").write_bytes(text.encode())
    settings = resolve(read_config(tmp_path / "run.toml"))
    assert (settings.scheme, settings.target_fpr) == ("threshold", 0.02)
    assert settings.base == tmp_path.resolve() / "last"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("scheme = plain", "line 1"),
        ("[train]\nseed = 1", "top level"),
        ("seed = 1\nSeed = 2", "twice"),
        ("a = " + "[" * 5000, "TOML"),
    ],
)
def test_a_faulty_config(tmp_path, text, cause):
    (tmp_path / "run.toml").write_text(text)
    with pytest.raises(UsageError, match=cause):
        read_config(tmp_path / "run.toml")


def test_a_lone_site_with_new_pictures_is_not_quietly_given_less_protection():
    with pytest.raises(UsageError, match=r"Only one site.*pictures: b, c\..*--scheme plain"):
        choose_terms(resolve({}), 3, ["b", "c"])
    assert choose_terms(resolve({"scheme": "plain"}), 3, ["b", "c"])[0].quorum == 1
