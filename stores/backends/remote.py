"""Bytes from HTTP, S3 and the Hugging Face Hub, through fsspec."""

from __future__ import annotations

import io
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit, urlunsplit
from urllib.request import getproxies, proxy_bypass

import tenacity

from ...core.errors import StoreError, warn
from ...core.urls import public
from .source import Source

Options = Mapping[str, Any]

_PAUSES = (0.3, 1.0, 3.0)
_SECONDS_OF_SILENCE = 60
#: The Hub counts requests in windows of 5 minutes.
_LONGEST_WAIT = 330
_PERMANENT = (FileNotFoundError, PermissionError, ImportError, ValueError, TypeError)
_T = TypeVar("_T")


class Unreachable(StoreError):
    """The server failed, which says nothing about the store."""


@dataclass(frozen=True)
class _Remote:
    """An address. Failed requests to it are retried, and then named."""

    url: str = field(repr=False)
    options: dict[str, Any] = field(repr=False, compare=False)

    @property
    def name(self) -> str:
        """What to call it in a message."""
        return public(self.url)

    def __getstate__(self) -> dict[str, Any]:
        return {"url": self.url, "options": self.options}

    @cached_property
    def _client(self) -> _Http | _S3:
        if self.url.startswith("s3://"):
            return _S3(self.url, self.options)
        connect = _hub if self.url.startswith("hf://") else _Http
        return connect(self.url, self.options)

    def _fetch(self, request: Callable[[], _T], what: str) -> _T:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception(_is_transient),
            stop=tenacity.stop_after_attempt(len(_PAUSES) + 1),
            wait=_pause,
            reraise=True,
        )
        try:
            return retrying(request)
        except (FileNotFoundError, StoreError):
            raise
        except ImportError as error:
            raise StoreError(
                f"Reading {self.name} needs more packages ({error}). In a clone of "
                'probestats, run: pip install ".[remote]"'
            ) from None
        except Exception as error:  # Each back end has exception types of its own.
            raise _unreachable(what, error) from None


class RemoteFolder(_Remote, Source):
    """A store whose files lie below a URL."""

    is_remote = True

    def read(self, key: str, limit: int) -> bytes | None:
        """Return a file, cut short soon after ``limit`` bytes; None if it is absent."""
        try:
            return self._fetch(lambda: self._client.read(key, limit), f"{self.name}/{key}")
        except FileNotFoundError:
            return None


class RemoteFile(_Remote):
    """A zip behind a URL, read by range requests."""

    def size(self) -> int:
        """Return its length."""
        return self._fetch_existing(lambda: self._client.size())

    def read_range(self, start: int, stop: int) -> bytes:
        """Return some of its bytes."""
        content = self._fetch_existing(lambda: self._client.read_range(start, stop))
        if len(content) > stop - start:
            raise _no_ranges(self.name)
        return content

    def _fetch_existing(self, request: Callable[[], _T]) -> _T:
        try:
            return self._fetch(request, self.name)
        except FileNotFoundError:
            raise StoreError(f"There is no store at {self.name}: it was not found.") from None


def _pause(attempt: tenacity.RetryCallState) -> float:
    asked = _asked_wait(attempt.outcome and attempt.outcome.exception())
    if asked > max(_PAUSES):
        warn("The server limits its requests, so reading pauses until it allows more.")
    return min(max(asked, _PAUSES[min(attempt.attempt_number, len(_PAUSES)) - 1]), _LONGEST_WAIT)


def _asked_wait(error: object) -> float:
    """Return the seconds that a refusal's Retry-After, or the Hub's RateLimit, says to wait."""
    headers = getattr(getattr(error, "response", error), "headers", None) or {}
    after = headers.get("Retry-After", "").strip()
    if after.isdecimal():
        return float(after)
    if day := parsedate_tz(after):
        return max(mktime_tz(day) - time.time(), 0)
    reset = re.search(r"\br=0\b.*?\bt=(\d+)", headers.get("RateLimit", ""))
    return float(reset[1]) if reset else 0.0


def _status(error: object) -> Any:
    """Return the HTTP status of an error from aiohttp or from huggingface_hub, if it has one."""
    return getattr(getattr(error, "response", None), "status_code", getattr(error, "status", None))


def _is_transient(error: BaseException) -> bool:
    """Say whether a request that failed in this way may succeed if it is made again."""
    status = _status(error)
    if isinstance(status, int) and 400 <= status < 500:
        return status in (408, 429) and _asked_wait(error) <= _LONGEST_WAIT
    # tenacity also offers Ctrl-C for a retry, and that is no Exception.
    return isinstance(error, Exception) and not isinstance(error, _PERMANENT)


def _unreachable(what: str, error: Exception) -> Unreachable:
    status = _status(error)
    cause = f"HTTP {status}" if status else f"{type(error).__name__}: {error}"
    # The back ends quote the whole URL, signature and all.
    cause = re.sub(r"https?://\S+", lambda url: public(url[0]), cause)
    denied = isinstance(error, PermissionError) or status in (401, 403)
    advice = "your credentials" if denied else "the connection, and try again"
    if status == 429:
        return Unreachable(
            f"{what} could not be fetched (HTTP 429): the server limits its requests. Try again "
            "later, log in, or keep what is read with cache= (--cache)."
        )
    return Unreachable(
        f"{what} could not be fetched ({cause[:200]}). Check the address and {advice}."
    )


class _Http:
    def __init__(self, url: str, options: Options) -> None:
        import aiohttp
        import fsspec

        session = {
            "trust_env": True,
            "timeout": aiohttp.ClientTimeout(
                sock_connect=_SECONDS_OF_SILENCE, sock_read=_SECONDS_OF_SILENCE
            ),
            **options.get("client_kwargs", {}),
        }
        # Only what a URL cannot hold is quoted: to decode %2F would change what was signed.
        self._url = quote(url, safe="%/:?#[]@!$&'()*+,;=")
        self._headers = options.get("headers", {})
        if any(name.lower() == "authorization" for name in self._headers):
            # aiohttp refuses that header beside a login from netrc, so only proxies are taken.
            parts = urlsplit(url)
            proxy = None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
            session, options = session | {"trust_env": False}, {"proxy": proxy, **options}
        self._fs = fsspec.filesystem(
            "http", **{**options, "encoded": True, "client_kwargs": session}
        )

    def read(self, key: str, limit: int) -> bytes:
        parts = urlsplit(self._url)
        return self._get(urlunsplit(parts._replace(path=f"{parts.path.rstrip('/')}/{key}")), limit)

    def size(self) -> int:
        try:
            size = self._fs.info(self._url)["size"]
        except FileNotFoundError as error:
            # fsspec reports every failure of this request as an absent file.
            if error.__cause__ is None or getattr(error.__cause__, "status", None) == 404:
                raise
            raise error.__cause__ from None
        if size is None:
            raise _no_ranges(public(self._url))
        return int(size)

    def read_range(self, start: int, stop: int) -> bytes:
        wanted = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
        return self._get(self._url, stop - start, headers={**self._headers, **wanted})

    def _get(self, url: str, limit: int, **request: Any) -> bytes:
        """Stream, as ``cat_file`` takes any answer whole, even from a server without ranges."""
        from fsspec import Callback

        def stop_past_limit(_declared: int | None, received: int) -> None:
            if received > limit:
                raise _PastLimit

        content = io.BytesIO()
        with suppress(_PastLimit):
            callback = Callback(hooks={"limit": stop_past_limit})
            self._fs.get_file(url, content, callback=callback, **request)
        return content.getvalue()


class _S3:
    def __init__(self, url: str, options: Options) -> None:
        import fsspec

        self._url = url.rstrip("/")
        self._fs = fsspec.filesystem("s3", **options)
        self._anonymous = fsspec.filesystem("s3", **{**options, "anon": True})

    def read(self, key: str, limit: int) -> bytes:
        return self._ask(
            lambda: bytes(self._fs.cat_file(f"{self._url}/{key}", start=0, end=limit + 1))
        )

    def size(self) -> int:
        return self._ask(lambda: int(self._fs.info(self._url, refresh=True)["size"]))

    def read_range(self, start: int, stop: int) -> bytes:
        return self._ask(lambda: bytes(self._fs.cat_file(self._url, start=start, end=stop)))

    def _ask(self, request: Callable[[], _T]) -> _T:
        """A public bucket needs no credentials, so their absence is no reason to stop."""
        try:
            return request()
        except Exception as error:
            if type(error).__name__ != "NoCredentialsError":
                raise
            self._fs = self._anonymous
            return request()


def _hub(url: str, options: Options) -> _Http:
    """Resolve the address once; HfFileSystem would call the Hub's rationed API for every chunk."""
    from huggingface_hub import HfFileSystem, get_token

    # A folder's URL is that of a web page, so ask for a file's below it.
    try:
        address = HfFileSystem(**options).url(f"{url.rstrip('/')}/_").removesuffix("/_")
    except OSError as error:
        # It reports a repository that it may not see as an absent one.
        if _status(error) in (401, 403) or _status(error.__cause__) in (401, 403):
            raise Unreachable(
                f"The Hub refuses {public(url)}: the repository is private or gated, or does not "
                "exist. Log in with 'hf auth login', or set HF_TOKEN."
            ) from None
        raise
    token = get_token() if options.get("token") in (None, True) else options["token"]
    return _Http(address, {"headers": {"Authorization": f"Bearer {token}"} if token else {}})


def _no_ranges(name: str) -> StoreError:
    return StoreError(
        f"The server of {name} does not send parts of a file, so the zip cannot be read in "
        "place. Download it and open the copy, or serve the store as a folder."
    )


class _PastLimit(Exception):
    """Ends a download that has passed its limit."""
