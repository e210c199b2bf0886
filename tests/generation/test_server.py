"""`ServerWriter` against a mock of each fault. `make test-server` also runs it against llama.cpp."""

import os
import socket
import threading
import time
import traceback

import pytest
from mock_server import saying

from tdvae_stories import ServerWriter, WriterRequest

STORY = "Nora climbed the stairs. The wind shook the tower."
KEY = "sk-" + "secret"


def test_every_writing_method_takes_an_address(server, model, cli):
    result = model.generate(STORY, 2, seed=0, writer=server.url, outline=["She rests."])
    assert result == model.generate(STORY, 2, seed=0, writer=server.url, outline=["She rests."])
    assert len(result.choices[0].alternatives) == 7 and "She rested." in server.bodies[0]["messages"][1]["content"]
    assert model.rewrite(STORY, 1, writer=server.url, keep_meaning=False)[0].startswith("She counted")
    assert model.futures(STORY, 2, 1, writer=server.url)[1].text.startswith(" She counted")
    model.save_pretrained("model")
    assert "try: She counted" in cli(
        "score", "--text", STORY, "--model", "model", "--threshold", 0, "--suggest", "--writer", server.url
    )


def test_requests_go_side_by_side(server):
    meeting = threading.Barrier(4, timeout=30)
    server.answer = lambda _: (meeting.wait(), saying("She ran."))[1]
    assert ServerWriter(server.url).write(WriterRequest(["It fell."], 4, 0)) == ["She ran."] * 4


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Sure, here is the next sentence:\n\nShe ran.", "She ran."),
        ("<think>Hm. A verb.</think>\n**She ran.**", "She ran."),
        ("It fell. She ran.", "She ran."),
        ('"Go away. Now!" she said.', '"Go away."'),
        (None, ""),
    ],
)
def test_a_reply_is_cut_down_to_its_first_new_sentence(reply, expected, server):
    server.answer = lambda _: saying(reply)
    assert ServerWriter(server.url).write(WriterRequest(["It fell."], 1, 0)) == [expected]


@pytest.mark.parametrize(
    ("answer", "cause", "tries"),
    [
        ((401, {"error": {"message": f"Bad key {KEY}"}}), "refused the API key", 1),
        ((429, {"error": {"message": f"Slow\ndown, {KEY}"}}), "429: Slow down", 3),
        ((500, b"Oops"), "500", 3),
        ((307, b""), "307", 1),
        ((200, b"<html>"), "not in the OpenAI protocol", 1),
        ((200, {"choices": []}), "not in the OpenAI protocol", 1),
    ],
)
def test_a_fault_gets_a_bounded_retry_and_one_line_without_the_key(answer, cause, tries, server):
    server.answer = lambda _: answer
    writer = ServerWriter(server.url, api_key=KEY)
    with pytest.raises(ConnectionError, match=cause) as caught:
        writer.write(WriterRequest(["It fell."], 1, 0))
    assert len(server.bodies) == tries and KEY not in "".join(traceback.format_exception(caught.value)) + repr(writer)
    assert server.headers[-1]["Authorization"] == f"Bearer {KEY}"


def test_a_server_that_is_down_or_slow_or_has_many_models(server):
    request = WriterRequest(["It fell."], 1, 0)
    with socket.socket() as deaf, pytest.raises(ConnectionError, match="cannot be reached"):
        deaf.bind(("127.0.0.1", 0))
        ServerWriter(f"http://127.0.0.1:{deaf.getsockname()[1]}", retries=0).write(request)
    server.answer = lambda _: time.sleep(1)
    with pytest.raises(ConnectionError, match="in time"):
        ServerWriter(server.url, "only", timeout=0.1, retries=0).write(request)
    server.models = ["small", "large"]
    with pytest.raises(ConnectionError, match="small, large"):
        ServerWriter(server.url).write(request)


@pytest.mark.parametrize(
    "message",
    [
        "request (900 tokens) exceeds the available context size (256 tokens)",  # llama.cpp
        "This model's maximum context length is 256 tokens.",  # vLLM, from its tokeniser
        "The prompt (length 900) is longer than the maximum model length of 256.",  # vLLM, from its engine
    ],
)
def test_a_context_that_is_too_long_is_cut(server, message):
    too_long = 400, {"error": {"message": message}}
    server.answer = lambda body: too_long if len(body["messages"][1]["content"]) > 800 else saying("She ran.")
    assert ServerWriter(server.url).write(WriterRequest(["It fell."] * 900 + ["Ouch."], 1, 0)) == ["She ran."]
    assert len(server.bodies) < 6 and "Ouch." in server.bodies[-1]["messages"][1]["content"]


def test_what_was_written_is_kept(server, model):
    server.answer = lambda body: (401, {}) if "She ran." in body["messages"][1]["content"] else saying("She ran.")
    with pytest.warns(UserWarning, match="wants an API key, so the story stops after 1"):
        assert model.generate(STORY, 3, writer=server.url).sentences == ["She ran."]


def test_nothing_from_the_environment_goes_to_the_server_nor_the_draft_to_a_proxy(server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Token: {KEY}")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for name in ("http_proxy", "HTTP_PROXY", "OPENAI_BASE_URL"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{deaf.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        assert ServerWriter(server.url).write(WriterRequest(["It fell."], 1, 0))
    assert len(server.headers) == 2 and KEY not in "".join(map(str, server.headers))


@pytest.mark.skipif("LLAMA_SERVER" not in os.environ, reason="needs llama.cpp: run `make test-server`")
def test_llama_cpp(small):
    url = os.environ["LLAMA_SERVER"]
    result = small.generate(STORY, 3, seed=0, writer=url, outline=["Nora finds the keeper asleep."])
    assert len(result.sentences) == 3 and len(result.choices[0].alternatives) > 2
    assert small.rewrite(STORY, 1, seed=0, writer=url) and len(small.futures(STORY, 2, 1, writer=url)) == 2
    long = " ".join(f"{number} gulls flew by 1,{number:03} rocks." for number in range(400))
    assert small.generate(long, 1, seed=0, writer=url).sentences
