"""The backbone's weights in the hub's cache, with a hub on loopback."""

import hashlib
from dataclasses import replace

import pytest
from huggingface_hub import constants

from fedfire.errors import ModelError
from fedfire.model.backbones.weights import HubWeights, find_weights
from tests.support.file_host import file_host, refusing
from tests.support.layouts import put

WEIGHTS, COMMIT = b"weights", "c" * 40
PINNED = HubWeights("owner/net", COMMIT, hashlib.sha256(WEIGHTS).hexdigest())


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    with file_host(tmp_path / "hub", monkeypatch) as server:
        template = server.url + "/{repo_id}/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        server.headers = {"ETag": f'"{PINNED.sha256}"', "X-Repo-Commit": COMMIT}
        for revision in (COMMIT, "main"):
            put(server.folder / "owner/net" / revision / "model.safetensors", WEIGHTS)
        yield server


@pytest.mark.parametrize("published", [PINNED, HubWeights("owner/net")])
def test_damaged_weights_in_the_cache_are_fetched_again(hub, published):
    find_weights(published, None).path.write_bytes(WEIGHTS.upper())
    assert find_weights(published, None).path.read_bytes() == WEIGHTS


def test_a_busy_hub_is_waited_for_unless_it_asks_for_long(hub):
    hub.script = [refusing(429, Retry_After=30), refusing(503, Retry_After=7200)]
    with pytest.raises(ModelError, match="503, and asks for a pause of 2 hours"):
        find_weights(PINNED, None)
    assert hub.times == [0, 30]


def test_offline_the_message_names_the_setting_and_any_damage(hub, monkeypatch):
    find_weights(PINNED, None).path.write_bytes(b"")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ModelError, match=r"^Cannot download .* since HF_HUB_OFFLINE is set"):
        find_weights(replace(PINNED, repository="owner/other"), None)
    with pytest.raises(ModelError, match=r"is damaged.* since HF_HUB_OFFLINE is set"):
        find_weights(PINNED, None)


def test_a_cache_that_cannot_be_written_is_not_blamed_on_the_connection(hub, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(ModelError, match="HF_HOME"):
        find_weights(PINNED, None)


def test_a_copy_of_the_published_weights_that_differs_is_warned_of(tmp_path, caplog):
    for content, is_warned in ((WEIGHTS, False), (WEIGHTS * 2, False), (WEIGHTS.upper(), True)):
        put(tmp_path / "model.safetensors", content)
        find_weights(replace(PINNED, size_bytes=len(WEIGHTS)), tmp_path)
        assert ("differs from the published" in caplog.text) == is_warned
