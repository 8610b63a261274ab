"""The hook into every client of a2a-sdk 1.4 and later."""

from typing import Any

from a2a import plugins

from ._scope import headers_for


class ConversationPlugin(plugins.ClientPlugin):
    name = "a2a-ledger"

    async def before_client_request(self, request: plugins.ClientRequest) -> None:
        ours = headers_for(request.interface.url) if request.interface else {}
        if not ours:
            return
        replaced = {name.lower() for name in ours}
        given = request.context.service_parameters or {}
        headers: dict[str, Any] = {name: value for name, value in given.items() if name.lower() not in replaced}
        # httpx takes anything but ASCII only as bytes.
        headers |= {name: value if value.isascii() else value.encode() for name, value in ours.items()}
        # A copy, since the caller may use its context again: in another task, or for another host.
        request.context = request.context.model_copy(update={"service_parameters": headers})


PLUGIN = ConversationPlugin()


def install() -> None:
    """Keeps the plugins that the program has set."""
    present = plugins.get_global()
    if not (isinstance(present, plugins.SequentialPluginManager) and PLUGIN in present.plugins):
        plugins.set_global(plugins.sequential(present, PLUGIN))
