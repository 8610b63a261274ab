import re
from ipaddress import ip_address

import httpx


def base_url(text: str) -> httpx.URL:
    """The URL with a closing slash."""
    try:
        url = httpx.URL(text.rstrip("/") + "/")
    except httpx.InvalidURL as error:
        raise ValueError(f"The URL is not valid: {error}") from None
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or url.fragment:
        raise ValueError("The URL must be like http://HOST:PORT, with at most a path after that")
    return url


def avoids_proxy(url: httpx.URL) -> bool:
    """The environment's proxy would read the token in plain HTTP, and cannot reach this machine's loopback."""
    if url.scheme == "http":
        return True
    try:
        return ip_address(url.host).is_loopback
    except ValueError:
        return url.host == "localhost"


def checked_token(token: str) -> str:
    """httpx would quote a bad token in its error."""
    token = token.strip()
    if not re.fullmatch("[ -~]+", token):
        raise ValueError("A token must be printable ASCII, and not empty")
    return token
