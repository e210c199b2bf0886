"""A writer that asks a server through the OpenAI protocol, as llama.cpp, Ollama and vLLM speak it."""

import ipaddress
import re
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from tdvae_stories.generation.candidates import next_seed
from tdvae_stories.generation.writers.base import Writer, WriterError, WriterRequest
from tdvae_stories.generation.writers.instructions import messages
from tdvae_stories.text import split_sentences
from tdvae_stories.text.sentences import one_line
from tdvae_stories.text.speech import Speech

_STORY_CHARACTERS = 6000  # at most are sent, which a context of 2,048 tokens holds
_TOKENS_PAST_THE_END = 12
_TOO_LONG = re.compile(r"context (?:size|length|window)|too (?:long|many tokens)|model[ _]len", re.IGNORECASE)
_PREAMBLE = re.compile(
    r"\A\s*(?:<think>.*?</think>\s*)?(?:[^\n\"]{0,120}\b(?:sentence|continuation|story)\b[^\n\"]{0,60}:[*\s]*)?",
    re.IGNORECASE | re.DOTALL,
)


class ServerWriter(Writer):
    """Sends the end of the draft to the server at `url`, and to no other.

    Args:
        url: Such as http://localhost:8080/v1.
        model: The model's name on the server. It can be left out where there is only one.
        api_key: Sent to this server alone. No key is ever read from the environment.
        timeout: The seconds to wait for each answer.
        retries: How often to ask again after a refused connection, a timeout, a 429 or a server error.
        parallel: The number of requests that are open at once.
    """

    def __init__(
        self,
        url: str,
        model: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 120,
        retries: int = 2,
        parallel: int = 8,
    ) -> None:
        import openai

        address = urlsplit(url)
        if address.scheme not in ("http", "https") or not address.hostname:
            raise ValueError("a server's address should look like http://localhost:8080/v1")
        if address.username or address.query:
            raise ValueError("a server's address should hold no key or query; pass the key as api_key")
        if api_key and not re.fullmatch(r"[!-~]+", api_key):
            raise ValueError("the API key holds a space, a line end or a character that no header can")
        self.url = url.rstrip("/") + ("" if address.path.strip("/") else "/v1")
        self._model = model
        self._key = api_key
        self._parallel = parallel
        self._characters = _STORY_CHARACTERS
        # A proxy from the environment, or a redirect, would take the draft to a host that the user did not name.
        transport = openai.DefaultHttpxClient(trust_env=not _is_local(address.hostname), follow_redirects=False)
        self._client = openai.OpenAI(
            base_url=self.url, api_key=api_key or "none", timeout=timeout, max_retries=retries, http_client=transport
        )
        # The client takes these from OPENAI_ variables, which are meant for another host.
        self._client.organization = self._client.project = None
        self._client._custom_headers = {}
        weakref.finalize(self, self._client.close)

    def __repr__(self) -> str:
        return f"ServerWriter({self.url!r}, model={self._model!r})"

    def write(self, request: WriterRequest) -> Sequence[str]:
        return self.write_many([request])[0]

    def write_many(self, requests: Sequence[WriterRequest]) -> list[list[str]]:
        """Ask once for each candidate, since some servers refuse `n` and others ignore it."""
        self.model  # noqa: B018  (once, before the threads)
        pool = ThreadPoolExecutor(self._parallel)
        try:
            asked = [[pool.submit(self._answer, it, number) for number in range(it.count)] for it in requests]
            return [[answer.result() for answer in answers] for answers in asked]
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    @cached_property
    def model(self) -> str:
        if self._model:
            return self._model
        names = self._called(lambda: [model.id for model in self._client.models.list().data])
        if len(names) != 1:
            raise WriterError(f"{self.url} has {len(names)} models; name one of them: {', '.join(names[:20])}")
        return names[0]

    def _answer(self, request: WriterRequest, number: int) -> str:
        sampling = request.sampling
        characters = self._characters
        while True:
            kept = _sentences_within(request.story, characters)
            try:
                reply = self._called(
                    lambda: (
                        self._client.chat.completions.create(
                            model=self.model,
                            messages=messages(request, kept),  # type: ignore[arg-type]  # noqa: B023
                            max_tokens=sampling.max_tokens + _TOKENS_PAST_THE_END,
                            temperature=min(sampling.temperature, 2),
                            top_p=sampling.top_p,
                            seed=next_seed(request.seed, number),
                        )
                        .choices[0]
                        .message.content
                    )
                )
                return _new_text(reply or "", request)
            except WriterError as error:
                if not (kept and _TOO_LONG.search(str(error))):
                    raise
                characters = self._characters = sum(map(len, request.story[-kept:])) // 2

    def _called(self, call: Any) -> Any:
        """Run a call to the server, and turn any failure into one line."""
        import openai

        try:
            return call()
        except openai.APITimeoutError:
            problem = "did not answer in time"
        except openai.APIConnectionError:
            problem = "cannot be reached; is it running?"
        except (openai.AuthenticationError, openai.PermissionDeniedError):
            problem = "refused the API key" if self._key else "wants an API key"
        except openai.APIStatusError as error:
            said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
            said = str(said).replace(self._key, "...") if self._key else str(said)
            problem = f"answered {error.status_code}: {' '.join(said.split())[:300]}"
        except (openai.APIError, ValueError, AttributeError, TypeError, LookupError):
            problem = "gave a reply that is not in the OpenAI protocol"
        raise WriterError(f"the server at {self.url} {problem}")  # out here, so that no traceback holds the key


def _is_local(host: str) -> bool:
    with suppress(ValueError):
        return not ipaddress.ip_address(host).is_global
    return "." not in host or host.endswith((".localhost", ".local"))


def _sentences_within(story: Sequence[str], characters: int) -> int:
    for count, sentence in enumerate(reversed(story)):
        if (characters := characters - len(sentence)) < 0:
            return count
    return len(story)


def _new_text(reply: str, request: WriterRequest) -> str:
    """Return the reply's first sentence that is neither a preamble nor the story again, with its speech closed."""
    reply = _PREAMBLE.sub("", str(reply))
    said = set(request.story)
    sentence = next((it for it in split_sentences(reply) if it not in said), "")
    if request.first_words and (sentence := sentence.lstrip(". "))[:1].islower():
        sentence = sentence if sentence.startswith(request.first_words) else f"{request.first_words} {sentence}"
    return Speech().mended(one_line(sentence), ends_open=False) or ""
