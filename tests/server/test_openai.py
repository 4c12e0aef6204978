import base64
import socket

import openai
import pytest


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


def test_the_official_client_lists_completes_and_streams(api, red, clip, image_model, video_model):
    assert [model.id for model in api.models.list()] == [str(image_model), str(video_model)]
    asked = {
        "model": str(image_model),
        "messages": asking_about(data_url(red.read_bytes())),
        "max_tokens": 300,
    }
    answer = api.chat.completions.create(**asked, n=2)
    assert (len(answer.choices), answer.choices[0].message.content) == (2, "a red square")

    *chunks, last = api.chat.completions.create(**asked, stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "a red square"
    assert (chunks[-1].choices[0].finish_reason, last.usage.completion_tokens) == ("stop", 3)

    both = asking_about(data_url(red.read_bytes()), data_url(clip.read_bytes()))
    answer = api.chat.completions.create(model="", messages=both)
    assert answer.choices[0].message.content == "a red square\nred turns into blue"


def test_keys_that_openai_always_sends_are_there_as_null(api, red):
    asked = {"model": "", "messages": asking_about(data_url(red.read_bytes()))}
    [choice] = api.chat.completions.create(**asked).to_dict()["choices"]
    assert (choice["logprobs"], choice["message"]["refusal"]) == (None, None)
    first, *_ = api.chat.completions.create(**asked, stream=True, stream_options={"include_usage": True})
    assert (first.to_dict()["usage"], first.to_dict()["choices"][0]["logprobs"]) == (None, None)


def test_failures_become_the_clients_own_errors(api, red):
    good = asking_about(data_url(red.read_bytes()))
    with pytest.raises(openai.NotFoundError, match="not served here"):
        api.chat.completions.create(model="mfeam", messages=good)
    with pytest.raises(openai.AuthenticationError):
        api.with_options(api_key="wrong").chat.completions.create(model="", messages=good)
    for messages, cause in [
        (asking_about(), "no message holds a picture"),
        (asking_about(data_url(b"junk")), "not an image or a video"),
        (asking_about("data:image/png;base64,é"), "not valid base64"),
        ([{"content": 7}], "messages"),
    ]:
        with pytest.raises(openai.BadRequestError, match=cause):
            api.chat.completions.create(model="", messages=messages)


def test_no_url_is_fetched_and_no_path_is_opened(api, red):
    with socket.create_server(("127.0.0.1", 0)) as bystander:
        for url in (f"http://127.0.0.1:{bystander.getsockname()[1]}/a.png", red.as_uri(), str(red)):
            with pytest.raises(openai.BadRequestError, match="fetches nothing"):
                api.chat.completions.create(model="", messages=asking_about(url))
        bystander.setblocking(False)
        with pytest.raises(BlockingIOError):
            bystander.accept()
