"""Adds a conversation's headers at the last step before the network, in every async client of httpx.

Any earlier place, such as a plugin of a2a-sdk, is too early: httpx copies a request's headers to each redirect, and
only afterwards chooses a proxy. Nor does a framework let its user reach the clients that it makes.
"""

import functools
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

import httpx

from ._address import avoids_proxy
from ._scope import headers_for, is_under

# The `agents/` URL of each gateway. A request to any other address is left alone.
gateways: set[httpx.URL] = set()


@dataclass
class WithHeaders(httpx.AsyncBaseTransport):
    """A transport that sends a copy of the request, so that a redirect has none of these headers to carry on."""

    transport: httpx.AsyncBaseTransport
    headers: dict[str, str]

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        # httpx takes anything but ASCII only as bytes.
        ours = {name.encode(): value.encode() for name, value in self.headers.items()}
        replaced = {name.lower() for name in ours}
        headers = [*(pair for pair in request.headers.raw if pair[0].lower() not in replaced), *ours.items()]
        copy = type(request)(
            request.method, request.url, headers=headers, stream=request.stream, extensions=request.extensions
        )
        return await self.transport.handle_async_request(copy)


@functools.cache
def install(library: ModuleType) -> None:
    """httpx has no public hook for this. If it renames the method, making a `Gateway` fails."""
    choose = library.AsyncClient._transport_for_url

    def transport_for_url(client: httpx.AsyncClient, url: httpx.URL) -> httpx.AsyncBaseTransport:
        transport: httpx.AsyncBaseTransport = choose(client, url)
        if not any(is_under(url, gateway) for gateway in tuple(gateways)):
            return transport
        if client.trust_env and avoids_proxy(url) and isinstance(transport, library.AsyncHTTPTransport):
            transport = client._transport
        return WithHeaders(transport, headers) if (headers := headers_for(url)) else transport

    library.AsyncClient._transport_for_url = transport_for_url


def watch(agents_url: httpx.URL) -> None:
    gateways.add(agents_url)
    install(httpx)
    # a2a-sdk also takes a client of this fork.
    with suppress(ModuleNotFoundError):
        install(import_module("httpx2"))
