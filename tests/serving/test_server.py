"""A real server on loopback, and its queue in isolation."""

import asyncio
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
import torch
from fastapi.testclient import TestClient
from helpers import PIZZA, sample, scores_of, spans_of
from selenium.webdriver.support.wait import WebDriverWait

import absa_hf
from absa_hf.core.records import Aspect, Record
from absa_hf.inference.loading import load_predictor
from absa_hf.serving import request_parsing
from absa_hf.serving.app import create_app
from absa_hf.serving.batching import Batcher, BatchOptions, QueueFullError, Workload

KEY = "open-sesame"
PRIVATE = "a private review"


@pytest.fixture(scope="module")
def server(full_model):
    command = [sys.executable, "-m", "absa_hf", "serve", full_model, "--port", "0"]
    env = os.environ | {"ABSA_API_KEY": f"{KEY}\n"}  # As read from a secrets file.
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            address, _, port = process.stderr.readline().rpartition(":")
            assert address == "Serving on http://127.0.0.1"
            process.port = int(port)
            yield process
        finally:
            process.kill()


def call(server, path, body=None, key=KEY):
    content = body if isinstance(body, bytes | None) else json.dumps(body)
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        connection.request("GET" if body is None else "POST", path, content, headers)
        response = connection.getresponse()
        is_json = response.getheader("content-type") == "application/json"
        return response.status, (json.loads if is_json else bytes.decode)(response.read())


def test_responses_match_the_pipeline(server, full_model):
    absa = absa_hf.load(full_model)
    for inputs in ("Great pizza \ud83d", PIZZA | {"id": 7}, [], [PIZZA, "Cold soup.", " "]):
        assert call(server, "/predict", {"inputs": inputs}) == (200, absa(inputs))
    request = {"inputs": ["Too dear."], "parameters": {"aspects": ["price", "wifi"]}}
    assert call(server, "/predict", request) == (
        200,
        absa(["Too dear."], aspects=["price", "wifi"]),
    )
    assert call(server, "/predict", {"inputs": "Tea.", "parameters": None}) == (200, absa("Tea."))


def test_concurrent_requests_are_isolated_from_invalid_ones(server, full_model):
    good = [{"inputs": record} for record in sample(48)]
    bad = {"inputs": {"text": PRIVATE, "aspects": [{"term": "soup", "start": 0, "end": 3}]}}
    with ThreadPoolExecutor(32) as pool:
        mixed = [body for valid in good for body in (valid, bad)]
        replies = list(pool.map(lambda body: call(server, "/predict", body), mixed))
    assert [status for status, _ in replies] == [200, 422] * 48
    actual, expected = (
        [content for _, content in replies[::2]],
        absa_hf.load(full_model)(sample(48)),
    )
    assert list(map(spans_of, actual)) == list(map(spans_of, expected))
    torch.testing.assert_close(scores_of(actual), scores_of(expected), atol=1e-4, rtol=0)
    assert 'absa_requests_total{status="422"}' in call(server, "/metrics")[1]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 422, "not valid JSON"),
        (b"\xff", 422, "not valid JSON"),
        (b"[" * 100_000, 422, "not valid JSON"),
        ({"text": PRIVATE}, 422, "inputs"),
        ({"inputs": 3}, 422, "must be a text"),
        ({"inputs": PRIVATE, "parameters": {"aspects": "price"}}, 422, "parameters.aspects"),
        ({"inputs": PRIVATE, "parameters": {"topics": ["price"]}}, 422, "topic head"),
        ({"inputs": PRIVATE, "parameters": {"topics": "topics.txt"}}, 422, "must be a list"),
        ({"inputs": PRIVATE, "parameters": {"topics": [3]}}, 422, "must be a name"),
        ({"inputs": PRIVATE, "parameters": {"threshold": 2}}, 422, "from 0 to 1"),
        ({"inputs": PRIVATE, "parameters": {"threshold": True}}, 422, "parameters.threshold"),
        ({"inputs": ["a"] * 1_025}, 413, "1,024"),
        ({"inputs": ["a"] * 1_000, "parameters": {"aspects": ["b"] * 51}}, 413, "50,000"),
        ({"inputs": [{"text": "a", "aspects": ["b"] * 51}] * 1_000}, 413, "50,000"),
        ({"inputs": ["a"] * 1_000, "parameters": {"aspects": ["b" * 4_001]}}, 413, "characters"),
        (b" " * 4_000_001, 413, "4,000,000"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_bad_request_reports_the_cause(server, body, status, cause):
    code, content = call(server, "/predict", body)
    assert code == status and cause in content["detail"]


@pytest.mark.parametrize(
    "inputs",
    [
        {"q": "Tea."},
        {"review": "Tea.", "comment": "Soup."},
        {"text": "Tea.", "aspects": [{"term": "soup", "start": 0, "end": 3}]},
    ],
)
def test_an_error_suggests_no_option_that_a_client_cannot_set(server, inputs):
    status, body = call(server, "/predict", {"inputs": inputs})
    assert status == 422 and not re.search(r"_column|skip_bad_rows|--\w", body["detail"])


def test_the_key_guards_predictions_and_metrics_alone(server):
    for key in (None, "wrong"):
        assert call(server, "/predict", {"inputs": "Tea."}, key)[0] == 401
        assert call(server, "/metrics", key=key)[0] == 401
    assert 'absa_requests_total{status="401"} 2.0' in call(server, "/metrics")[1]
    assert call(server, "/health", key=None) == (200, {"status": "ok"})
    operation = call(server, "/openapi.json", key=None)[1]["paths"]["/predict"]["post"]
    assert "inputs" in operation["requestBody"]["content"]["application/json"]["schema"]["required"]


@pytest.mark.parametrize(("key", "cause"), [(" ", "empty"), ("clé", "ASCII"), ("a\nb", "ASCII")])
def test_a_key_that_no_client_could_send_is_rejected(absa, monkeypatch, key, cause):
    monkeypatch.setenv("ABSA_API_KEY", key)
    assert cause in absa("serve", "unread", status=2).error


def test_a_port_in_use_is_one_line(absa, server, plain_model):
    assert "cannot listen" in absa("serve", plain_model, "--port", server.port, status=2).error


def test_the_page_asks_for_the_key_and_shows_text_as_text(server, browser):
    browser.get(f"http://127.0.0.1:{server.port}/")
    find, wait = browser.find_element, WebDriverWait(browser, 30)
    find("name", "aspects").send_keys("pizza, <b>wifi</b>")
    find("tag name", "button").click()
    wait.until(lambda _: find("name", "key").is_displayed())
    find("name", "key").send_keys("wrong")
    find("tag name", "button").click()
    wait.until(lambda _: find("css selector", "[role=status]").text == "The key is wrong.")
    find("name", "key").clear()
    find("name", "key").send_keys(KEY)
    find("tag name", "button").click()
    wait.until(lambda _: "<b>wifi</b> not mentioned 1.00" in find("tag name", "table").text)


def test_the_page_shows_only_the_latest_response_and_flags_unreadable_text(server, browser):
    browser.get(f"http://127.0.0.1:{server.port}/")
    status, is_table_hidden = browser.execute_async_script("""
        const resolvers = [];
        window.fetch = () => new Promise(resolve => resolvers.push(resolve));
        const [first, second] = [1, 2].map(() => form.onsubmit(new Event("submit")));
        const aspects = [{term: "Essen", label: "positive", score: 0.9}];
        resolvers[1](Response.json({aspects, unreadable: true}));
        second
          .then(() => (resolvers[0](Response.json({aspects})), first))
          .then(() => arguments[0]([message.textContent, table.hidden]));
    """)
    assert status.startswith("Unreadable") and is_table_hidden


def test_the_page_sends_topics_and_shows_them_as_text(server, browser):
    browser.get(f"http://127.0.0.1:{server.port}/")
    topics, cell = browser.execute_async_script(r"""
        let topics;
        const aspects = [{term: null, label: "negative", score: 0.9, topic: "<b>price</b>"}];
        window.fetch = async (_, {body}) => {
          topics = JSON.parse(body).parameters.topics;
          return Response.json({aspects});
        };
        form.topics.value = "price, staff\nfood: pizza, pasta\n";
        form.onsubmit(new Event("submit"))
          .then(() => arguments[0]([topics, table.rows[1].lastChild.textContent]));
    """)
    assert topics == ["price", "staff", "food: pizza, pasta"] and cell == "<b>price</b>"


def test_the_page_reports_too_many_connections(server, browser):
    browser.get(f"http://127.0.0.1:{server.port}/")
    with ExitStack() as stack:
        for _ in range(256):
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        browser.find_element("tag name", "button").click()
        message = browser.find_element("css selector", "[role=status]")
        WebDriverWait(browser, 30).until(lambda _: "503 Service Unavailable" in message.text)


def test_sigterm_lets_requests_finish_and_the_log_contains_no_review(server):
    body = json.dumps({"inputs": [{"text": PRIVATE, PRIVATE: 1}] * 50}).encode()

    def stream_body():
        yield body[:10]
        assert call(server, "/health")[0] == 200  # By now the server has begun this request.
        server.send_signal(signal.SIGTERM)
        time.sleep(0.5)
        yield body[10:]

    headers = {"Authorization": f"Bearer {KEY}"}
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        connection.request("POST", "/predict", stream_body(), headers)
        assert len(json.load(connection.getresponse())) == 50
        assert server.wait(60) == 0 and server.stderr.read() == ""


def test_the_queue_batches_what_waits_rejects_the_excess_and_isolates_a_failure():
    batches, running, gate = [], threading.Event(), threading.Event()

    def predict(records, options):
        running.set()
        gate.wait(60)
        batches.append([record.text for record in records])
        if "bad" in batches[-1]:
            raise RuntimeError
        return records

    async def run_scenario():
        batcher = Batcher(predict, Workload(texts=4, characters=20, aspects=1))
        tasks = [asyncio.create_task(batcher.submit([Record("a")], BatchOptions()))]
        await asyncio.to_thread(running.wait, 60)
        tasks.append(
            asyncio.create_task(batcher.submit([Record("e", [Aspect("f")] * 2)], BatchOptions()))
        )
        for text in ("x" * 20, "b", "bad", "c", "d"):
            tasks.append(asyncio.create_task(batcher.submit([Record(text)], BatchOptions())))
        await asyncio.sleep(0)
        gate.set()
        return await asyncio.gather(*tasks, return_exceptions=True), batcher

    results, batcher = asyncio.run(run_scenario())
    outcomes = [item[0].text if isinstance(item, list) else type(item) for item in results]
    assert outcomes == ["a", QueueFullError, QueueFullError, "b", RuntimeError, "c", QueueFullError]
    assert batches[:2] == [["a"], ["b", "bad", "c"]] and batcher.workload == Workload()


def test_only_requests_with_equal_options_share_a_batch():
    batches, thresholds = [], {"a": 0.1, "b": 0.9, "c": 0.1, "cancelled": 0.5}

    def predict(records, options):
        batches.append(([record.text for record in records], options.threshold))
        return records

    async def run_scenario():
        batcher = Batcher(predict, Workload(texts=4, characters=20))
        tasks = [
            asyncio.create_task(batcher.submit([Record(text)], BatchOptions(threshold=threshold)))
            for text, threshold in thresholds.items()
        ]
        await asyncio.sleep(0)
        tasks.pop().cancel()
        return await asyncio.gather(*tasks)

    assert [record.text for [record] in asyncio.run(run_scenario())] == ["a", "b", "c"]
    assert batches == [(["a", "c"], 0.1), (["b"], 0.9)]


def test_topics_match_the_pipeline_and_are_limited(topic_model, monkeypatch):
    absa, texts = absa_hf.load(topic_model), [record["text"] for record in sample(4)]
    client = TestClient(create_app(absa.predictor))
    for parameters in ({"topics": ["food"]}, {"topics": {"staff": ["waiter"]}, "threshold": 0.1}):
        reply = client.post("/predict", json={"inputs": texts, "parameters": parameters})
        assert reply.json() == absa(texts, **parameters)
    limits = request_parsing.MAX_REQUEST._replace(topic_scores=7)
    monkeypatch.setattr(request_parsing, "MAX_REQUEST", limits)
    for key in ("topics", "aspects"):
        reply = client.post("/predict", json={"inputs": "Tea.", "parameters": {key: ["x", "y"]}})
        assert reply.status_code == 413 and "times topics" in reply.json()["detail"]


def test_a_broken_model_returns_500(full_model):
    predictor = load_predictor(str(full_model), torch.device("cpu"), "float32")
    predictor.backend.model.head.bias.data.fill_(torch.nan)
    reply = TestClient(create_app(predictor)).post("/predict", json={"inputs": PIZZA})
    assert reply.status_code == 500 and "logits are not finite" in reply.json()["detail"]
