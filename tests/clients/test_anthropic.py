import anthropic
import pytest
from host import CITY, COST, KEY, URL, WEATHER, user

# Strict, so that each reply must fit the SDK's own types.
client = anthropic.Anthropic(base_url=URL, api_key=KEY, max_retries=0, _strict_response_validation=True)
MODEL = {"model": "lab/m", "max_tokens": 2000}


def test_models_and_counting():
    assert "lab/m@gpu" in [model.id for model in client.models.list()]
    assert client.messages.count_tokens(model="lab/m", messages=user("word " * 80)).input_tokens == 100


def test_whole_message_and_its_headers():
    raw = client.messages.with_raw_response.create(**MODEL, system="Be brief.", messages=user("hi"))
    message = raw.parse()
    assert (message.content[0].text, message.stop_reason) == ("echo: hi", "end_turn")
    assert (raw.headers["x-hansa-ran-on"], raw.headers["x-hansa-cost-micro"]) == ("gpu", str(COST))


def test_thinking_streams_only_when_it_is_asked_for():
    thinking = {"type": "enabled", "budget_tokens": 1024}
    with client.messages.stream(**MODEL, messages=user("ponder"), thinking=thinking) as stream:
        assert "".join(stream.text_stream) == "yes"
        message = stream.get_final_message()
    assert message.content[0].thinking == "hmm " * 500
    assert (message.usage.input_tokens, message.usage.output_tokens) == (10, 501)
    assert client.messages.create(**MODEL, messages=user("ponder")).content[0].text == "yes"


def test_tool_round_trip():
    tools, messages = [{"name": "weather", "input_schema": CITY}], user(WEATHER)
    with client.messages.stream(**MODEL, messages=messages, tools=tools) as stream:
        message = stream.get_final_message()
    (call,) = message.content
    assert (message.stop_reason, call.name, call.input) == ("tool_use", "weather", {"city": "Oslo"})
    messages += [{"role": "assistant", "content": message.content}]
    messages += user([{"type": "tool_result", "tool_use_id": call.id, "content": "rain"}])
    assert client.messages.create(**MODEL, messages=messages, tools=tools).content[0].text == "rain"


def test_errors():
    with pytest.raises(anthropic.NotFoundError) as missing:
        client.messages.create(model="lab/other", max_tokens=5, messages=user("hi"))
    assert missing.value.body["error"]["type"] == "not_found_error"
    with pytest.raises(anthropic.BadRequestError, match="tool_choice"):
        search = {"type": "web_search_20250305", "name": "web_search"}
        client.messages.create(**MODEL, messages=user("hi"), tools=[search], tool_choice={"type": "any"})
    with pytest.raises(anthropic.APIStatusError, match="closed before the answer was finished"):
        list(client.messages.create(**MODEL, messages=user("cut"), stream=True))
