"""Ollama's Python client, on a scripted model that is on a peer."""

import ollama
import pytest
from host import BEARER, CITY, URL, WEATHER, user

client = ollama.Client(f"{URL}/ollama", headers=BEARER)


def test_the_federation_is_listed_and_described():
    assert {"lab/m", "lab/m@gpu", "lab/vectors"} <= {model.model for model in client.list().models}
    assert client.ps().models[0].context_length == 32768
    shown = client.show("lab/m:latest")
    assert shown.capabilities == ["completion", "tools"]
    assert shown.modelinfo[shown.modelinfo["general.architecture"] + ".context_length"] == 32768
    assert client.show("lab/vectors").capabilities == ["embedding"]


def test_chat_whole_and_streamed():
    answer = client.chat("lab/m", user("ponder"), think=True, options={"num_ctx": 2048, "num_predict": -1})
    assert (answer.message.content, answer.message.thinking[:3], answer.prompt_eval_count) == ("yes", "hmm", 10)
    *pieces, last = client.chat("lab/m", user("tokens 3"), stream=True)
    assert "".join(piece.message.content for piece in pieces) == " word0 word1 word2"
    assert (last.done, last.done_reason, last.eval_count) == (True, "stop", 5)
    assert client.chat("lab/m").done_reason == "load"


def test_a_tool_is_called_and_its_result_read():
    tools = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]
    message = client.chat("lab/m", user(WEATHER), tools=tools).message
    assert message.tool_calls[0].function.arguments == {"city": "Oslo"}
    result = {"role": "tool", "tool_name": "weather", "content": "rain"}
    assert client.chat("lab/m", [*user(WEATHER), message, result], tools=tools).message.content == "rain"


def test_generate_and_embed():
    assert client.generate("lab/m", "hi", system="Be brief.").response == "echo: hi"
    assert "".join(piece.response for piece in client.generate("lab/m", "hi", stream=True)) == "echo: hi"
    first, second = client.embed("lab/vectors", ["tide", "pier"]).embeddings
    assert first != second
    assert client.embeddings("lab/vectors", "tide").embedding == first


def test_errors_are_in_ollamas_shape():
    for call, status, words in [
        (lambda: client.chat("lab/none", user("hi")), 404, "lab/none"),
        (lambda: client.chat("lab/m", user("overflow")), 400, "context size"),
        (lambda: client.generate("lab/m", "hi", context=[1]), 400, "context"),
        (lambda: client.pull("llama3.2"), 404, "manages its own models"),
        (lambda: ollama.Client(f"{URL}/ollama").list(), 401, "Bearer"),
    ]:
        with pytest.raises(ollama.ResponseError, match=words) as error:
            call()
        assert error.value.status_code == status
    with pytest.raises(ollama.ResponseError, match="closed before"):
        list(client.chat("lab/m", user("cut"), stream=True))
