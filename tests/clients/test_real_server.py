"""Ollama's and OpenAI's clients, on SmolLM2 on a peer's real server."""

import ollama
import openai
from host import BEARER, KEY, URL, user

MODEL = "real/smol"
EXACT = {"temperature": 0, "num_predict": 12}


def test_ollamas_client_chats_and_continues_text():
    client = ollama.Client(f"{URL}/ollama", headers=BEARER)
    pieces = client.chat(MODEL, user("What is the capital of France?"), options=EXACT, think=True, stream=True)
    assert "Paris" in "".join(piece.message.content for piece in pieces)
    assert "five" in client.generate(MODEL, "one, two, three, four,", raw=True, options=EXACT).response


def test_openais_client_continues_text():
    completions = openai.OpenAI(base_url=f"{URL}/v1", api_key=KEY).completions
    pieces = completions.create(model=MODEL, prompt="one, two, three, four,", temperature=0, stream=True)
    assert "five" in "".join(piece.choices[0].text for piece in pieces)
