import base64
import json
import socket
from typing import Literal

import numpy as np
import openai
import pytest
from openai.types import CreateEmbeddingResponse
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, Field, TypeAdapter

from builders import draw_text
from limner.encoder.texts import TextEncoder
from limner.server.openai.answers import ABOUT
from waiting import figure, wait_until


@pytest.fixture
def api(start_server):
    url = start_server(api_key="sesame").base_url.join("/v1")
    with openai.OpenAI(
        base_url=str(url),
        api_key="sesame",
        max_retries=0,
        http_client=openai.DefaultHttpxClient(trust_env=False),
    ) as client:
        yield client


def data_url(content):
    return "data:image/png;base64," + base64.b64encode(content).decode()


def asking_about(*urls):
    pictures = [{"type": "image_url", "image_url": {"url": url, "detail": "low"}} for url in urls]
    content = [{"type": "text", "text": "What is this?"}, *pictures]
    return [{"role": "system", "content": "Be brief."}, {"role": "user", "content": content}]


def as_input(*urls):
    pictures = [{"type": "input_image", "image_url": url, "detail": "auto"} for url in urls]
    return [{"role": "user", "content": [{"type": "input_text", "text": "What is this?"}, *pictures]}]


@pytest.fixture
def url(red):
    return data_url(red.read_bytes())


class Described(BaseModel):
    caption: str
    keywords: list[str]
    support: float | None


def test_the_official_client_lists_completes_and_streams(api, url, clip, image_model, video_model):
    assert [model.id for model in api.models.list()] == [str(image_model), str(video_model)]
    asked = {"model": str(image_model), "messages": asking_about(url), "max_tokens": 300}
    answer = api.chat.completions.create(**asked, n=2)
    assert (len(answer.choices), answer.choices[0].message.content) == (2, "a red square")

    *chunks, last = api.chat.completions.create(**asked, stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "a red square"
    assert (chunks[-1].choices[0].finish_reason, last.usage.completion_tokens) == ("stop", 3)

    answer = api.chat.completions.create(model="", messages=asking_about(url, data_url(clip.read_bytes())))
    assert answer.choices[0].message.content == "a red square\nred turns into blue"
    as_file = {"type": "file", "file": {"filename": "a.mp4", "file_data": data_url(clip.read_bytes())}}
    answer = api.chat.completions.create(model="", messages=[{"role": "user", "content": [as_file]}])
    assert answer.choices[0].message.content == "red turns into blue"


def test_keys_that_openai_always_sends_are_there_as_null(api, url):
    asked = {"model": "", "messages": asking_about(url)}
    [choice] = api.chat.completions.create(**asked).to_dict()["choices"]
    assert (choice["logprobs"], choice["message"]["refusal"]) == (None, None)
    first, *_ = api.chat.completions.create(**asked, stream=True, stream_options={"include_usage": True})
    assert (first.to_dict()["usage"], first.to_dict()["choices"][0]["logprobs"]) == (None, None)


def test_json_holds_the_caption_keywords_and_support(api, url, client, red):
    record = client.post("/v1/captions?keywords=5", files={"file": red.read_bytes()}).json()
    expected = {"caption": "a red square", "keywords": record["keywords"], "support": None}

    def content(*urls):
        asked = {"messages": asking_about(*urls), "response_format": {"type": "json_object"}}
        return json.loads(api.chat.completions.create(model="", **asked).choices[0].message.content)

    assert (content(url), content(url, url)) == (expected, {"pictures": [expected] * 2})
    asked = {"model": "", "messages": asking_about(url), "response_format": Described}
    first, second = (each.message.parsed for each in api.chat.completions.parse(**asked, n=2).choices)
    assert (first.model_dump(), second.keywords) == (expected, first.keywords)
    assert second.caption != first.caption
    with api.chat.completions.stream(**asked) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == first
    assert api.responses.parse(model="", input=as_input(url), text_format=Described).output_parsed == first


def test_a_schema_may_rename_limit_and_list(api, url, clip):
    class Picture(BaseModel):
        description: str = Field(max_length=9, description="What it shows")
        tags: list[Literal["Rot", "Blau", "Grün"]] = Field(min_length=1, max_length=1)
        kind: Literal["image", "video"]
        confidence: float = Field(ge=0, le=1)

    class Album(BaseModel):
        photos: list[Picture]

    messages = asking_about(url, data_url(clip.read_bytes()))
    album = (
        api.chat.completions.parse(model="", messages=messages, response_format=Album)
        .choices[0]
        .message.parsed
    )
    assert [(each.description, each.kind) for each in album.photos] == [
        ("a red", "image"),
        ("red turns", "video"),
    ]


def test_a_schema_that_asks_for_text_gets_it_read(api, tmp_path):
    class Sign(BaseModel):
        text: str

    sign = data_url(draw_text(tmp_path / "a.png", (400, 120), ("Open today", 60, 30)).read_bytes())
    assert (
        api.responses.parse(model="", input=as_input(sign), text_format=Sign).output_parsed.text
        == "Open today"
    )


def of(**properties):
    return {"type": "object", "properties": properties}


def test_another_schema_is_refused_with_its_cause(client, url):
    text = {"type": "string"}
    for schema, cause in [
        (
            of(caption=text, price={"type": "number"}),
            "cannot fill 'price'; it can fill caption, keywords, support",
        ),
        (of(caption=text) | {"required": ["caption", "mood"]}, "cannot fill 'mood'"),
        (of(caption={"type": "integer"}), "'caption' must be a string"),
        (of(keywords={"type": "array", "items": {"type": "number"}}), "must be an array of strings"),
        (of(keywords={"type": "array", "minItems": 3}), "the rule 'minItems' of keywords"),
        (of(keywords={"type": "array", "items": {"enum": ["a|b"]}}), "without |"),
        (of(caption=text | {"pattern": "^A"}), "the rule 'pattern' of caption"),
        (of(caption=text | {"enum": ["cat", "dog"]}), "the rule 'enum' of caption"),
        (of(caption=text | {"maxLength": "ten"}), "maxLength must be a number"),
        (of(confidence={"type": "number", "minimum": 1}), "the rule 'minimum'"),
        (of(support={"type": "number"}), "gives no support"),
        (of(caption={"anyOf": [text, {"type": "number"}]}), "one type"),
        (of(caption={"type": ["string", 7]}), "must be a string"),
        (of(caption={"$ref": "#/properties/caption"}), "one type"),
        (of(caption={"$ref": "other.json"}), "names no part of this schema"),
        (of(caption=7), "one type"),
        ({"type": "array", "items": text}, "must be an object with properties"),
        (None, "must be an object with properties"),
    ]:
        wanted = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
        answer = client.post(
            "/v1/chat/completions", json={"messages": asking_about(url), "response_format": wanted}
        )
        assert (answer.status_code, cause in answer.json()["error"]["message"]) == (400, True), answer.text
    wanted = {"format": {"type": "json_schema", "schema": of(caption=text)}}
    answer = client.post("/v1/responses", json={"input": as_input(url, url), "text": wanted})
    assert "of one picture, and 2 were sent" in answer.json()["error"]["message"]


def test_responses_are_whole_by_the_clients_own_types_and_stream(api, url):
    asked = {"model": "", "input": as_input(url), "instructions": "Be brief."}
    response = Response.model_validate(api.responses.create(**asked).to_dict())
    assert (response.output_text, response.usage.output_tokens) == ("a red square", 3)
    with api.responses.stream(**asked) as stream:
        deltas = [each.delta for each in stream if each.type == "response.output_text.delta"]
        assert (deltas, stream.get_final_response().output_text) == (["a", " red", " square"], "a red square")
    for more in (
        asked,
        {
            "model": "",
            "input": "Hi",
            "text": {"format": {"type": "json_schema", "name": "a", "schema": of(caption={})}},
        },
    ):
        events = [each.to_dict() for each in api.responses.create(**more, stream=True)]
        checked = TypeAdapter(list[ResponseStreamEvent]).validate_python(events)
        assert [each.sequence_number for each in checked] == list(range(len(events)))

    later = [
        *as_input(url),
        *response.output,
        {"type": "item_reference", "id": "a"},
        {"role": "user", "content": "Again"},
    ]
    assert api.responses.create(model="", input=later).output_text == "a red square"
    with pytest.raises(openai.BadRequestError, match="keeps no earlier responses"):
        api.responses.create(model="", input="Again", previous_response_id=response.id)
    with pytest.raises(openai.BadRequestError, match="belongs in a message"):
        api.responses.create(model="", input=as_input(url)[0]["content"])
    with pytest.raises(openai.NotFoundError, match="no route GET /v1/responses/"):
        api.responses.retrieve(response.id)


def test_text_alone_is_told_what_limner_does(api):
    asked = {"model": "", "messages": [{"role": "user", "content": "Hello"}]}
    assert api.chat.completions.create(**asked).choices[0].message.content == ABOUT
    assert api.responses.create(model="", input="Hello").output_text == ABOUT
    as_json = api.chat.completions.create(**asked, response_format={"type": "json_object"})
    assert json.loads(as_json.choices[0].message.content) == {"message": ABOUT}
    # A made-up caption would be stored as if it were one.
    message = api.chat.completions.parse(**asked, response_format=Described).choices[0].message
    assert (message.parsed, message.refusal) == (None, ABOUT)


def test_embeddings_are_those_that_a_library_is_searched_by(api, url, red, clip, captioners):
    picture, film = (captioners[None].embed(each).vector for each in (red, clip))
    inputs = ["a red square", url, "the sea", data_url(clip.read_bytes()), "a red square"]
    answer = api.embeddings.create(model="", input=inputs)
    vectors = np.array([each.embedding for each in CreateEmbeddingResponse(**answer.to_dict()).data])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1)
    assert vectors[[1, 3, 4]] == pytest.approx(np.array([picture, film, vectors[0]]), abs=1e-6)
    assert vectors[0] @ vectors[2] < 0.9

    plain = url.partition(",")[2]
    for body, index in [
        ({"input": "a red square", "dimensions": 32}, 0),
        ({"input": [{"text": "the sea"}]}, 2),
        ({"input": [{"image": plain}]}, 1),
        ({"input": {"type": "image_url", "image_url": {"url": url}}}, 1),
        ({"input": [url], "modality": "image"}, 1),
        ({"messages": asking_about(url)}, 1),
    ]:
        [found] = api.post("/embeddings", body=body, cast_to=CreateEmbeddingResponse).data
        assert found.embedding == pytest.approx(vectors[index], abs=1e-6)


def test_failures_become_the_clients_own_errors(api, url):
    calls = [
        lambda api, model, urls: api.chat.completions.create(model=model, messages=asking_about(*urls)),
        lambda api, model, urls: api.responses.create(model=model, input=as_input(*urls), stream=True),
        lambda api, model, urls: api.embeddings.create(model=model, input=urls),
    ]
    for call in calls:
        with pytest.raises(openai.NotFoundError, match="not served here"):
            call(api, "mfeam", [url])
        with pytest.raises(openai.AuthenticationError, match="send the API key") as refusal:
            call(api.with_options(api_key="wrong"), "", [url])
        assert refusal.value.code == "invalid_api_key"
        for urls, cause in [
            ([data_url(b"junk")], "not an image or a video"),
            (["data:image/png;base64,é"], "not valid base64"),
            ([url] * 17, "at most 16 pictures"),
        ]:
            with pytest.raises(openai.BadRequestError, match=cause):
                call(api, "", urls)
    for messages, cause in [
        ([{"content": "Hi"}], "messages.0.role is missing"),
        ([{"role": "user", "content": 7}], "messages.0.content must be a list"),
        ([{"role": "user", "content": [{"type": "image", "source": {}}]}], "holds no picture"),
        ([], "messages is empty"),
    ]:
        with pytest.raises(openai.BadRequestError, match=cause):
            api.chat.completions.create(model="", messages=messages)
    for more, cause in [
        ({"input": [[1, 2]]}, "not another model.*tokens"),
        ({"input": []}, "input is empty"),
        ({"input": [" "]}, "neither a text nor a picture"),
        ({"input": ["a"] * 2049}, "may have 2,048 entries"),
        ({"input": "a" * 10_001}, "at most 10,000 characters"),
        ({"input": "a", "dimensions": 8}, "have 32 dimensions"),
    ]:
        with pytest.raises(openai.BadRequestError, match=cause):
            api.embeddings.create(model="", **more)


def test_a_tool_may_be_offered_but_not_demanded(api, url):
    for create, asked in [
        (api.chat.completions.create, {"messages": asking_about(url)}),
        (api.responses.create, {"input": as_input(url)}),
    ]:
        assert create(model="", tool_choice="auto", **asked).usage.total_tokens
        for demand in ("required", {"type": "function", "function": {"name": "describe"}}):
            with pytest.raises(openai.BadRequestError, match="calls no tools"):
                create(model="", tool_choice=demand, **asked)


def test_no_url_is_fetched_and_no_path_is_opened(api, red):
    with socket.create_server(("127.0.0.1", 0)) as bystander:
        for url in (f"http://127.0.0.1:{bystander.getsockname()[1]}/a.png", red.as_uri()):
            as_file = [{"role": "user", "content": [{"type": "input_file", "file_url": url}]}]
            for route, body in [
                ("/chat/completions", {"messages": asking_about(url)}),
                ("/chat/completions", {"messages": asking_about(str(red))}),
                ("/responses", {"input": as_input(url)}),
                ("/responses", {"input": as_file}),
                ("/embeddings", {"input": [{"image": url}]}),
                ("/embeddings", {"input": [url], "modality": "image"}),
            ]:
                with pytest.raises(openai.BadRequestError, match="fetches nothing"):
                    api.post(route, body=body, cast_to=object)
        bystander.setblocking(False)
        with pytest.raises(BlockingIOError):
            bystander.accept()


def send(client, route, body):
    """Send a request on a connection of its own, which the caller abandons by closing it."""
    content = json.dumps(body).encode()
    connection = socket.create_connection(("127.0.0.1", client.base_url.port), timeout=60)
    connection.sendall(
        b"POST %b HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b"
        % (route.encode(), len(content), content)
    )
    return connection


@pytest.mark.parametrize("route", ["/v1/chat/completions", "/v1/responses", "/v1/embeddings"])
def test_each_route_has_the_limits_and_drops_the_work_of_a_client_that_has_gone(
    start_server, url, hold, monkeypatch, route
):
    def body(count):
        return {"stream": True, "messages": asking_about(*[url] * count)} | {
            "input": [url] * count if "embed" in route else as_input(*[url] * count)
        }

    client, gate = start_server(queue_size=1), hold("image")
    monkeypatch.setenv("LIMNER_MAX_CHAT_MIB", "1")
    assert client.post(route, content=bytes(2**20 + 1)).status_code == 413
    assert client.post(route, json=body(1), headers={"Origin": "http://other.example"}).status_code == 403
    with send(client, route, body(9)):
        wait_until(lambda: gate.calls == 1)
        assert client.post(route, json=body(1)).json()["error"]["code"] == "rate_limit_exceeded"
    wait_until(lambda: figure(client, "limner_queued_requests") == 0)
    gate.set()
    assert (client.post(route, json=body(1)).status_code, gate.calls) == (200, 2)


def test_an_abandoned_list_of_texts_is_not_embedded_to_its_end(client, hold, monkeypatch):
    gate, directions, embedded = hold("text"), TextEncoder.directions, []
    monkeypatch.setattr(
        TextEncoder, "directions", lambda *given: embedded.append(1) or (gate.wait(60) and directions(*given))
    )
    with send(client, "/v1/embeddings", {"input": list(map(str, range(500)))}):
        wait_until(lambda: embedded)
    wait_until(lambda: figure(client, "limner_queued_requests") == 0)
    gate.set()
    assert (client.post("/v1/embeddings", json={"input": "a"}).status_code, len(embedded)) == (200, 2)
