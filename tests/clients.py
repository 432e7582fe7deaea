"""Talks to `formwork serve` through OpenAI's own client and Instructor, with SmolLM2-135M.

Usage: clients.py FORMWORK
"""

import json
import subprocess
import sys
import urllib.request
from typing import Literal

import instructor
import openai
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel, Field

ASKED = [{"role": "user", "content": "Ada is 36 years old and lives in London."}]


class Home(BaseModel):
    city: str


class Person(BaseModel):
    """Someone who is named in the text."""

    name: str
    age: int = Field(ge=0, le=130)
    mood: Literal["happy", "sad"] | None
    home: Home


def refusal(call, **parameters):
    try:
        call(model="any", messages=ASKED, **parameters)
    except openai.APIStatusError as error:
        return error
    raise AssertionError(f"{parameters} was not refused")


def check(url):
    client = openai.OpenAI(base_url=url, api_key="key")
    chat, (model,) = client.chat.completions, [model.id for model in client.models.list()]
    assert model == "smollm2-135m"

    parsed = chat.parse(model=model, messages=ASKED, response_format=Person)
    person = parsed.choices[0].message.parsed
    assert (person.name, person.age) == ("Ada", 36), person
    assert parsed.usage.total_tokens > parsed.usage.completion_tokens > 0
    with chat.stream(model=model, messages=ASKED, response_format=Person) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == person

    tools = {"tools": [openai.pydantic_function_tool(Person)], "tool_choice": "required"}
    called = chat.parse(model=model, messages=ASKED, **tools).choices[0]
    (call,) = called.message.tool_calls
    assert (called.finish_reason, call.function.parsed_arguments.age) == ("tool_calls", 36)
    with chat.stream(model=model, messages=ASKED, **tools) as stream:
        assert stream.get_final_completion().choices[0].message.tool_calls[0].function == call.function

    history = [*ASKED, called.message, {"role": "tool", "tool_call_id": call.id, "content": "Saved."}]
    prose = {"model": model, "messages": history, "max_tokens": 8}
    whole = chat.create(**prose)
    *pieces, last = chat.create(**prose, stream=True, stream_options={"include_usage": True})
    assert "".join(piece.choices[0].delta.content or "" for piece in pieces) == whole.choices[0].message.content
    assert len(pieces) > 3 and last.usage == whole.usage
    loose = chat.create(model=model, messages=ASKED, response_format={"type": "json_object"})
    assert isinstance(json.loads(loose.choices[0].message.content), dict)

    for mode in (instructor.Mode.TOOLS, instructor.Mode.JSON_SCHEMA):
        found = instructor.from_openai(client, mode=mode).create(model=model, messages=[*ASKED], response_model=Home)
        assert "London" in found.city, found

    cut = refusal(chat.parse, response_format=Person, max_tokens=3)
    assert (cut.status_code, cut.code, cut.body["failure"]["kind"]) == (422, "validation_failed", "truncated")
    assert refusal(chat.create, n=2).param == "n"
    assert refusal(client.with_options(api_key="other").chat.completions.create).status_code == 401

    scrape = urllib.request.Request(url.replace("/v1", "/metrics"), headers={"Authorization": "Bearer key"})
    with urllib.request.urlopen(scrape) as page:
        metrics = {family.name: family.samples for family in text_string_to_metric_families(page.read().decode())}
    assert 0 < metrics["formwork_repair_rate"][0].value < 1


command = [sys.argv[1], "serve", "--model", "smollm2-135m", "--port", "0", "--api-key", "key", "--threads", "1"]
with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
    try:
        announcement = next(line for line in server.stderr if line.startswith("Serving"))
        check(announcement.split()[3].rstrip(","))
    finally:
        server.kill()
print("The clients work.")
