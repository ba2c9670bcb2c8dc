"""Clients that stall or disconnect, against a server whose model blocks on an event."""

import json
import socket
import threading
import time
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest

from absa_hf.serving import connections
from absa_hf.serving.app import create_app

STALL_SECONDS = 0.5
HEAD = b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(connections, "STALL_TIMEOUT_SECONDS", STALL_SECONDS)
    texts, gate = [], threading.Event()

    def predict(records):
        texts.extend(record.text for record in records)
        gate.wait(60)
        return records

    predictor = SimpleNamespace(predict=predict, can_predict=lambda _: True)
    predictor.with_options = lambda **_: predictor
    app = create_app(predictor)
    running = connections.create_server(app)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # With a small buffer, a response blocks until the client reads it.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4_096)
        thread = threading.Thread(target=running.run, args=([listener],), daemon=True)
        thread.start()
        yield SimpleNamespace(
            address=listener.getsockname(), texts=texts, gate=gate, uvicorn=running, thread=thread
        )
        gate.set()
        running.should_exit = True
        thread.join(60)


def create_request(text):
    body = json.dumps({"inputs": text}).encode()
    return HEAD % len(body) + body


def send(server, content):
    client = socket.create_connection(server.address, timeout=30)
    client.sendall(content)
    return client


def get_metrics(server):
    with closing(HTTPConnection(*server.address, timeout=30)) as connection:
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()


def wait_until(predicate):
    deadline = time.monotonic() + 30
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("sent", [0, 10, -3], ids=["silent", "in the headers", "in the body"])
def test_a_client_that_stops_sending_is_disconnected(server, sent):
    with send(server, create_request("Tea.")[:sent]) as client:
        assert client.recv(1) == b""


def test_a_client_that_never_reads_is_disconnected(server):
    server.gate.set()
    with send(server, create_request("x" * 1_000_000)):
        wait_until(lambda: server.texts and not server.uvicorn.server_state.connections)


def test_a_trickling_upload_does_not_delay_shutdown_but_a_prediction_does(server):
    with send(server, create_request("Tea.")) as waiting, send(server, HEAD % 1_000_000) as slow:
        wait_until(lambda: server.texts and len(server.uvicorn.server_state.tasks) == 2)
        server.uvicorn.should_exit = True
        with pytest.raises(ConnectionError):
            wait_until(lambda: slow.sendall(b" "))
        server.gate.set()
        assert waiting.recv(12) == b"HTTP/1.1 200"
    wait_until(lambda: not server.thread.is_alive())


def test_a_slow_client_and_a_slow_model_are_waited_for(server):
    content = create_request("Tea.")
    with send(server, content[:-15]) as client:
        for byte in content[-15:]:
            time.sleep(STALL_SECONDS / 5)
            client.sendall(bytes([byte]))
        time.sleep(3 * STALL_SECONDS)
        server.gate.set()
        assert client.recv(12) == b"HTTP/1.1 200"


def test_a_disconnect_counts_as_499_and_cancels_the_request(server):
    with send(server, create_request("first")) as first:
        wait_until(lambda: server.texts)
        send(server, create_request("half sent")[:-3]).close()
        with send(server, create_request("abandoned")):
            wait_until(lambda: "absa_queued_texts 2.0" in get_metrics(server))
        wait_until(lambda: 'absa_requests_total{status="499"} 2.0' in get_metrics(server))
        with send(server, create_request("last")) as last:
            server.gate.set()
            assert first.recv(12) == last.recv(12) == b"HTTP/1.1 200"
    assert server.texts == ["first", "last"] and "absa_queued_texts 0.0" in get_metrics(server)
