"""A library is served with a key, unless that is declined."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx
from playwright.sync_api import expect


@contextmanager
def serving(archive, model, *flags, **variables):
    """Run the real command, and give the address that it prints."""
    command = [sys.executable, "-m", "limner", "serve", "--port", "0", "--model", model, "--library", archive]
    with subprocess.Popen(
        [*command, *flags], stderr=subprocess.PIPE, text=True, env=os.environ | variables
    ) as server:
        try:
            yield next(line for line in server.stderr if "http://127.0.0.1:" in line).split()[-1]
        finally:
            server.kill()


def status_of_files(address):
    return httpx.get(address.partition("/#")[0] + "/v1/library/files", trust_env=False).status_code


def test_the_printed_address_opens_the_page_and_the_key_leaves_the_address_bar(browser, archive, image_model):
    with serving(archive, image_model) as address, browser.new_context() as context:
        assert status_of_files(address) == 401
        url, key = address.split("#key=")
        page, requests = context.new_page(), []
        page.on("request", lambda each: requests.append(each))
        page.goto(address)
        for _ in range(2):
            expect(page.locator(".tile img")).to_have_count(4)
            expect(page.locator(".tile img").first).not_to_have_js_property("naturalWidth", 0)
            assert page.url == url
            page.reload()
        assert not [each for each in requests if key in each.url + each.headers.get("referer", "")]


def test_a_tab_that_waits_for_a_key_takes_a_new_address(open_page, start_server, archive):
    page = open_page(library=archive)
    expect(page.locator(".tile img")).to_have_count(4)
    start_server.stop()
    key = start_server(library=archive, port=int(re.search(r":(\d+)", page.url)[1])).key
    page.reload()
    expect(page.get_by_label("API key")).to_be_visible()
    page.goto(f"{(url := page.url)}#key={key}")
    expect(page.locator(".tile img")).to_have_count(4)
    assert page.url == url


def test_a_bookmark_takes_the_key_from_an_open_tab(open_page, archive):
    page = open_page(library=archive)
    expect(page.locator(".tile")).to_have_count(4)
    expect(page.tab("?kind=video").locator(".tile")).to_have_count(1)


def test_every_route_refuses_a_client_without_the_key(start_server, archive):
    client = start_server(library=archive)
    routes = client.get("/openapi.json").json()["paths"]
    assert "/v1/library/files/{file}/picture" in routes
    client.headers.pop("Authorization", None)
    for path in routes.keys() - {"/healthz"}:
        for method in routes[path]:
            assert client.request(method, re.sub("{.*}", "1", path) + "?token=").status_code == 401, path


def test_no_api_key_lets_all_in_though_the_variable_is_set(archive, image_model):
    with serving(archive, image_model, "--no-api-key", LIMNER_API_KEY="sesame") as address:
        assert ("#" in address, status_of_files(address)) == (False, 200)


def test_a_parameter_that_cannot_apply_is_refused(start_server, archive, red):
    client = start_server(library=archive)
    routes = ["captions?sample=true&beam=2", "captions?gender=true", "previews?beam=2"]
    routes += [f"explanations?{each}" for each in ("count=2", "segments=true", "text=a&beam=2")]
    answers = [client.post(f"/v1/{each}", files={"file": red.read_bytes()}) for each in routes]
    answers += [client.get(f"/v1/{each}") for each in ("search?q=a&at=1", "library/files/1/picture?at=nan")]
    assert [each.status_code for each in answers] == [400] * 8
