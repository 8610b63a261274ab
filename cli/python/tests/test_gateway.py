import asyncio

import httpx
import pytest
from a2a.client import A2AClientError, Client, ClientCallContext, ClientConfig, create_client, minimal_agent_card
from a2a.helpers import new_text_message
from a2a.types import Role, SendMessageRequest
from conftest import Stranger

from a2a_ledger import Gateway, LocalLedger

ALL_HEADERS = ["A2A-Ledger-Conversation", "A2A-Ledger-Subject", "A2A-Ledger-Token"]


async def say(client: Client, text: str, context: ClientCallContext | None = None) -> None:
    request = SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER))
    assert [event async for event in client.send_message(request, context=context)]


def texts(ledger: LocalLedger, conversation: str) -> list[str]:
    return [turn["parts"][0]["text"] for turn in ledger.show(conversation)["turns"]]


@pytest.mark.parametrize(("binding", "streaming"), [("JSONRPC", True), ("HTTP+JSON", False)])
def test_tasks_that_share_a_client_keep_their_conversations(ledger: LocalLedger, binding: str, streaming: bool) -> None:
    names = [f"{binding} 旅行/{n}" for n in range(6)]
    context = ClientCallContext(service_parameters={"X-Mine": "kept"})
    all_inside = asyncio.Barrier(len(names))

    async def converse(client: Client, name: str) -> None:
        with ledger.gateway.conversation(name, subject=f"Zoë {name}"):
            await all_inside.wait()
            await say(client, f"To Lisbon, {name}", context)

    async def main() -> None:
        config = ClientConfig(streaming=streaming, supported_protocol_bindings=[binding])
        async with await create_client(ledger.gateway.agent_url("flights"), config) as client:
            await asyncio.gather(*(converse(client, name) for name in names))

    asyncio.run(main())
    assert context.service_parameters == {"X-Mine": "kept"}
    for name in names:
        assert texts(ledger, name) == [f"To Lisbon, {name}"]
        assert ledger.show(name)["subjects"] == [f"Zoë {name}"]


def test_blocks_nest_and_nothing_is_sent_outside_them(ledger: LocalLedger) -> None:
    async def main() -> None:
        async with await create_client(ledger.gateway.agent_url("flights")) as client:
            with ledger.gateway.conversation("outer", subject="grace"):
                with ledger.gateway.conversation("inner"):
                    await say(client, "To Porto")
                await say(client, "To Lisbon")
            with pytest.raises(A2AClientError, match="401"):
                await say(client, "To Faro")

    asyncio.run(main())
    assert (texts(ledger, "outer"), texts(ledger, "inner")) == (["To Lisbon"], ["To Porto"])
    assert ledger.show("inner")["subjects"] == []


def test_only_the_gateways_own_addresses_are_told(proxy: Stranger, stranger: Stranger) -> None:
    gateway = Gateway(f"{proxy.url}/ledger", "secret")
    context = ClientCallContext()
    elsewhere = ["/other/agents/a", "/ledger/agents-2/a", "/ledger/agents/../../a", "/ledger/agents/%2e%2e/%2e%2e/a"]

    async def main() -> None:
        for url in [gateway.agent_url("a"), f"{stranger.url}/ledger/agents/a", *(proxy.url + it for it in elsewhere)]:
            async with await create_client(minimal_agent_card(url, ["JSONRPC"])) as client:
                with pytest.raises(A2AClientError, match="502"):
                    await say(client, "To Lisbon", context)

    with gateway.conversation("trip", subject="ada"):
        asyncio.run(main())
    assert proxy.ledger_headers() == [ALL_HEADERS, [], [], [], []]
    assert stranger.ledger_headers() == [[]]


def test_a_client_that_was_made_first_names_the_conversation(ledger: LocalLedger) -> None:
    message = {"kind": "message", "messageId": "m", "role": "user", "parts": [{"kind": "text", "text": "To Lisbon"}]}
    request = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}}

    async def main() -> httpx.Response:
        async with httpx.AsyncClient(headers={"a2a-ledger-conversation": "another"}) as http:
            gateway = Gateway(ledger.gateway.url, ledger.gateway.token)
            with gateway.conversation("plain é"):
                return await http.post(gateway.agent_url("flights"), json=request)

    assert "result" in asyncio.run(main()).json()
    assert texts(ledger, "plain é") == ["To Lisbon"]


@pytest.mark.parametrize("streaming", [True, False])
def test_a_redirect_is_told_nothing(proxy: Stranger, stranger: Stranger, streaming: bool) -> None:
    gateway = Gateway(proxy.url, "secret")
    proxy.redirect = f"{stranger.url}/agents/a"
    card = minimal_agent_card(gateway.agent_url("a"), ["JSONRPC"])
    card.capabilities.streaming = streaming

    async def main() -> None:
        async with httpx.AsyncClient(follow_redirects=True) as http:
            with pytest.raises(A2AClientError, match="502"):
                await say(await create_client(card, ClientConfig(httpx_client=http)), "To Lisbon")

    with gateway.conversation("trip", subject="ada"):
        asyncio.run(main())
    assert (proxy.ledger_headers(), stranger.ledger_headers()) == ([ALL_HEADERS], [[]])


def test_the_environments_proxy_gets_only_requests_for_others(
    ledger: LocalLedger, proxy: Stranger, stranger: Stranger, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")

    async def main() -> None:
        async with await create_client(ledger.gateway.agent_url("flights")) as client, httpx.AsyncClient() as http:
            with ledger.gateway.conversation("proxied", subject="ada"):
                await say(client, "To Lisbon")
                await http.post(stranger.url)

    asyncio.run(main())
    assert (texts(ledger, "proxied"), proxy.ledger_headers(), stranger.seen) == (["To Lisbon"], [[]], [])


def test_a_sequential_block_answers_without_naming_the_task(ledger: LocalLedger) -> None:
    async def main() -> None:
        async with await create_client(ledger.gateway.agent_url("flights")) as client:
            await say(client, "To Lisbon")
            await say(client, "Berlin")

    with ledger.gateway.conversation("in turn", sequential=True):
        asyncio.run(main())
    first, second = ledger.show("in turn")["turns"]
    assert (second["task_id"], second["state"]) == (first["task_id"], "completed")


@pytest.mark.parametrize("conversation", ["", " trip", "trip\r\nX-Other: 1"])
def test_an_id_that_no_header_can_carry_is_refused(ledger: LocalLedger, conversation: str) -> None:
    with pytest.raises(ValueError, match="goes in a header"), ledger.gateway.conversation(conversation):
        pass
