import asyncio
import pickle
from datetime import datetime, timedelta
from typing import assert_type, get_args, is_typeddict

import pytest
from conftest import Stranger

from a2a_ledger import ApiError, AsyncClient, Client, ConnectionFailed, LocalLedger, Refused, _verbs, documents


def test_a_conversation_from_opening_to_end(ledger: LocalLedger) -> None:
    opened = ledger.open("whole", subjects=["ada"], labels={"tenant": "a&b=c"}, deadline=timedelta(hours=2))
    assert datetime.fromisoformat(opened["deadline"]) - datetime.fromisoformat(opened["opened_at"]) == timedelta(
        hours=2
    )
    assert ledger.fact("whole", "seat", None)["version"] == 1
    assert ledger.note("whole", "request", "A window, please")["note"] == 1

    asked = assert_type(ledger.send("whole", "flights", "To Lisbon", key="outbound"), documents.TurnResult)
    assert asked["question"] == "Which city are you departing from?"
    assert ledger.send("whole", "flights", "To Lisbon", key="outbound")["turn"] == 1
    assert [item["conversation"] for item in ledger.inbox(labels={"tenant": "a&b=c"})["inbox"]] == ["whole"]

    answer = ledger.send("whole", "flights", parts=[{"text": "Berlin"}], no_wait=True)
    assert ledger.wait("whole", answer["turn"])["state"] == "completed"
    assert ledger.end("whole", "done")["status"] == "done"
    assert [it["conversation"] for it in ledger.conversations(subject="ada", status="done")["conversations"]] == [
        "whole"
    ]
    assert ledger.post("hold", conversation="whole")["held"]
    assert len(ledger.get("conversations", "whole", "log", limit=2)["records"]) == 2


def test_held_turns_are_settled(ledger: LocalLedger) -> None:
    for conversation in ("approved", "denied"):
        assert ledger.send(conversation, "flights", "To Lisbon", needs_approval="costly")["state"] == "queued"
    assert ledger.approve("approved", 1, by="ada")["state"] == "input_required"
    assert ledger.deny("denied", 1, reason="too costly")["state"] == "not_sent"

    ledger.open("spent", turns=1)
    ledger.send("spent", "flights", "To Lisbon")
    assert ledger.send("spent", "flights", "Berlin")["escalation"]
    assert ledger.resolve("spent", 2, drop=True)["state"] == "not_sent"


def test_the_async_client_takes_turns_side_by_side(ledger: LocalLedger) -> None:
    async def book(client: AsyncClient, conversation: str) -> str:
        await client.send(conversation, "flights", "To Lisbon")
        return assert_type(await client.send(conversation, "flights", "Berlin"), documents.TurnResult)["state"]

    async def main() -> list[str]:
        async with AsyncClient(ledger.url, ledger.token) as client:
            with pytest.raises(ApiError, match="no such conversation"):
                await client.show("absent")
            return await asyncio.gather(*(book(client, f"async-{n}") for n in range(4)))

    assert asyncio.run(main()) == ["completed"] * 4


@pytest.mark.parametrize("conversation", ["a/b", "..", ".", "../inbox", "x?reveal=true#y", "50%2F", "a b+c", "旅行"])
def test_an_id_is_text_in_a_url(ledger: LocalLedger, conversation: str) -> None:
    ledger.open(conversation)
    assert ledger.show(conversation)["conversation"] == conversation
    assert ledger.told(conversation)["conversation"] == conversation


def test_a_refusal_names_its_rule_and_not_the_value(ledger: LocalLedger) -> None:
    ledger.open("guarded")
    ledger.fact("guarded", "passport", "X1234567", sensitive=True)
    with pytest.raises(Refused, match="passport") as raised:
        ledger.send("guarded", "flights", "My passport is X1234567")
    refusal = pickle.loads(pickle.dumps(raised.value))
    assert (refusal.reason, refusal.status) == ("sensitive", 409)
    assert "X1234567" not in str(refusal)
    assert ledger.show("guarded")["facts"]["passport"]["value"] == "[masked]"
    assert ledger.show("guarded", reveal=True, reason="check-in")["facts"]["passport"]["value"] == "X1234567"


def test_other_failures_say_what_went_wrong(ledger: LocalLedger, stranger: Stranger) -> None:
    with pytest.raises(ApiError) as unknown:
        ledger.send("failing", "trains", "To Lisbon")
    assert (unknown.value.reason, unknown.value.details["known"]) == ("unknown_agent", ["flights"])

    with Client(ledger.url, "not-the-right-token") as client, pytest.raises(ApiError) as denied:
        client.inbox()
    assert denied.value.status == 401

    with Client(stranger.url, "token") as client:
        with pytest.raises(ConnectionFailed, match="status 502\nHint: The command may have been done"):
            client.open("failing")
        stranger.hangs_up = True
        with pytest.raises(ConnectionFailed, match="may have been done"):
            client.open("failing")
    assert len(stranger.seen) == 2


@pytest.mark.parametrize(
    ("url", "token"), [("localhost:7420", "t"), ("http://u:p@localhost", "t"), ("http://localhost", "a\nb")]
)
def test_a_bad_url_or_token_is_refused_at_once(url: str, token: str) -> None:
    with pytest.raises(ValueError, match="must be"):
        Client(url, token)


def test_a_proxy_is_not_used_for_loopback(
    ledger: LocalLedger, proxy: Stranger, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    with Client(ledger.url, ledger.token) as client:
        assert client.open("direct")["status"] == "open"


def test_the_types_agree_with_the_apis_description(ledger: LocalLedger) -> None:
    api = ledger.get("openapi.json")
    schemas = api["components"]["schemas"]
    for name, shape in vars(documents).items():
        if is_typeddict(shape):
            assert shape.__annotations__.keys() <= schemas[name]["properties"].keys(), name
            assert shape.__required_keys__ <= set(schemas[name].get("required", [])), name
    for name in ("Status", "TurnState"):
        assert set(get_args(getattr(documents, name))) == {word["const"] for word in schemas[name]["oneOf"]}
    for options in (_verbs.Open, _verbs.Fact, _verbs.Send, _verbs.Resolve):
        body = api["paths"][f"/{options.__name__.lower()}"]["post"]["requestBody"]["content"]["application/json"]
        assert options.__annotations__.keys() <= body["schema"]["properties"].keys(), options
