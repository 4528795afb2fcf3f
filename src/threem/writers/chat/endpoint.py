"""The writer for a model behind an OpenAI-compatible chat completions API."""

import base64
import io
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean
from typing import Any
from urllib.parse import urlsplit

import openai

from threem.config import DecodingConfig
from threem.errors import ConfigError, ModelError, ServerError
from threem.hosts import is_loopback, is_public
from threem.writers.chat.base import ChatWriter, Message, Reply

KEY_VARIABLE = "THREEM_API_KEY"
OWN_HEADERS = {"host", "accept", "accept-encoding", "connection", "content-type", "content-length", "user-agent"}
IN_FLIGHT = 4
RETRIES = 3  # by the client, which backs off and heeds Retry-After
TIMEOUT = openai.Timeout(300, connect=5)  # seconds. A server may load the model for the first request
# What Ollama, llama.cpp, vLLM and LM Studio say of a text-only model.
_TEXT_ONLY = re.compile(
    r"not support (image|vision|multimodal)|(for|support) image input|image input is not|not (a )?multimodal", re.I
)


class EndpointWriter(ChatWriter):
    def __init__(self, name: str, url: str) -> None:
        self.name = name
        self._url = url
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise ConfigError(f"{KEY_VARIABLE} travels in a header, so it must be one line of ASCII.")
        parts = urlsplit(url)
        if parts.scheme == "http" and is_public(parts.hostname or ""):
            raise ConfigError(
                f"{url} is on the open internet, where photos and keys would travel in clear. Use https://."
            )
        self._refused_fields: set[str] = set()
        self._client = openai.OpenAI(
            base_url=url,
            api_key=self._key or "none",  # or the client would send OPENAI_API_KEY to this server
            max_retries=RETRIES,
            timeout=TIMEOUT,
            # A photo that is meant for this machine goes through no proxy, and follows no redirect.
            http_client=openai.DefaultHttpxClient(
                trust_env=not is_loopback(parts.hostname),
                follow_redirects=False,
                event_hooks={"request": [self._keep_only_own_headers]},
            ),
        )

    def _keep_only_own_headers(self, request: Any) -> None:
        """The client adds headers from variables such as OPENAI_CUSTOM_HEADERS, which are meant for another server."""
        for name in {name.lower() for name in request.headers} - OWN_HEADERS:
            del request.headers[name]
        request.headers["Authorization"] = f"Bearer {self._key or 'none'}"

    def complete(self, messages: Sequence[Message], options: DecodingConfig) -> list[Reply]:
        pool = ThreadPoolExecutor(IN_FLIGHT)
        try:
            replies = list(pool.map(self._ask, messages))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        several_photos = len({id(message.image) for message in messages}) > 1
        if several_photos and all(reply.final for reply in replies):  # then the fault is not a photo's
            raise ServerError(f"The server at {self._url} rejects every photo: {replies[0].failure}")
        return replies

    def _ask(self, message: Message) -> Reply:
        fields = self._fields(message)
        try:
            return _reply_of(self._client.chat.completions.create(**fields))
        except openai.APIConnectionError as error:
            problem = "took too long to answer" if isinstance(error, openai.APITimeoutError) else "does not answer"
            raise ServerError(f"The server at {self._url} {problem}. Check that it is running.") from None
        except openai.APIStatusError as error:
            status = error.status_code
            said = self._said(error)
        except (openai.OpenAIError, ValueError, AttributeError, LookupError, TypeError):
            raise ServerError(f"{self._url} does not answer as a chat completions API does. Check the URL.") from None
        optional = [name for name in ("logprobs", "max_tokens") if name in fields and name in said]
        if status in (400, 422) and optional:
            self._refused_fields.update(optional)
            return self._ask(message)
        if status in (401, 403):  # its message is left out, since it may quote a part of the key
            raise ConfigError(
                f"The server at {self._url} refuses the key ({status}). Set {KEY_VARIABLE} to one it takes."
            )
        if _TEXT_ONLY.search(said):
            raise ModelError(f"{self.name} cannot see images. Name a vision model with -m. The server said: {said}")
        if status == 404:
            raise ModelError(f"The server at {self._url} has no model {self.name}, or no chat API. It said: {said}")
        if status in (400, 413, 422) or (status == 500 and "image" in said.lower()):
            return Reply("", failure=f"error {status}: {said}", final=True)
        raise ServerError(f"The server at {self._url} answered with error {status}: {said}")

    def _fields(self, message: Message) -> dict[str, Any]:
        message.image.save(jpeg := io.BytesIO(), "JPEG", quality=90)
        photo = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
        content = [{"type": "image_url", "image_url": {"url": photo}}, {"type": "text", "text": message.text}]
        # Ollama and LM Studio document only the older name, and some hosted models take only the newer.
        limit = "max_completion_tokens" if "max_tokens" in self._refused_fields else "max_tokens"
        fields = {
            "model": self.name,
            "messages": [{"role": "user", "content": content}],
            limit: message.max_tokens,
            "temperature": message.temperature,
            "seed": message.seed,
        }
        if "logprobs" not in self._refused_fields:
            fields["logprobs"] = True
        return fields

    def _said(self, error: openai.APIStatusError) -> str:
        """The server's own message, which may quote the key."""
        text = str(error.body.get("message", error.body) if isinstance(error.body, dict) else error.body or "")
        if self._key:
            text = text.replace(self._key, "[key]")
        return " ".join(text.split())[:300]


def _reply_of(completion: Any) -> Reply:
    choice = completion.choices[0]
    if choice.message.refusal or choice.finish_reason == "content_filter":
        return Reply("", failure=f"it refused ({choice.message.refusal or 'its content filter':.80})")
    tokens = choice.logprobs and choice.logprobs.content
    logprobs = [token.logprob for token in tokens or () if token.logprob is not None]
    text = (choice.message.content or "").strip()
    return Reply(text, fmean(logprobs) if logprobs else None, choice.finish_reason == "length")
