import json

import pytest

from fedfire.privacy import messages, refusals
from fedfire.privacy.roster import COORDINATOR, Party, Roster
from tests.support.parties import keys_of, party, roster_of


@pytest.fixture
def roster():
    return roster_of("plain", 3, 3)


def signed(roster, sender=COORDINATOR, recipient=1):
    return bytes(messages.sign(party(roster, sender), "kind", 7, recipient, [b"body"]))


def test_a_message_arrives_as_it_was_sent(roster):
    message = messages.verify(party(roster, 1), COORDINATOR, signed(roster))
    assert (message.kind, message.round, message.body) == ("kind", 7, b"\0\0\0\4body")


def test_each_wrong_address_has_its_own_refusal(roster):
    for content, refusal in (
        (signed(roster_of("plain", 3, 3)), refusals.WrongRoster),
        (signed(roster, sender=2), refusals.WrongSender),
        (signed(roster, recipient=2), refusals.WrongRecipient),
        (signed(roster).replace(b"body", b"bodz"), refusals.BadSignature),
    ):
        with pytest.raises(refusal):
            messages.verify(party(roster, 1), COORDINATOR, content)
    with pytest.raises(refusals.Oversize):
        messages.verify(party(roster, 1), COORDINATOR, signed(roster), max_bytes=100)


def test_no_bit_of_a_message_can_be_flipped(roster):
    content = signed(roster)
    for bit in range(8 * len(content)):
        flipped = (int.from_bytes(content) ^ 1 << bit).to_bytes(len(content))
        with pytest.raises(refusals.Refusal):
            messages.verify(party(roster, 1), COORDINATOR, flipped)


def test_a_party_checks_its_own_entry(roster):
    with pytest.raises(refusals.WrongRoster):
        Party(roster, 1, keys_of(2))


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda file: file["terms"].update(insecure_paper_parameters=False), "insecure"),
        (lambda file: file["terms"].update(rsa_bits=2048), "too short"),
        (lambda file: file["terms"].update(quorum=4), "quorum"),
        (lambda file: file["terms"].update(scheme="threshold"), "dealer"),
        (lambda file: file["sites"][1].update(keys=file["coordinator"]), "one key"),
        (lambda file: file["sites"][1].update(name="site-001"), "one name"),
        (lambda file: file["sites"][0].update(index=0), "numbered"),
    ],
)
def test_an_unsound_roster_is_refused(roster, change, problem):
    file = json.loads(roster.content)
    change(file)
    with pytest.raises(refusals.WrongRoster, match=problem):
        Roster(json.dumps(file).encode())
