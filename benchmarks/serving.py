"""Texts per second through `absa serve` on loopback; each request holds one text."""

import http.client
import json
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
from common import print_header, print_row


def run_client(port: int, texts: list[str]) -> list[float]:
    """Return each request's seconds, and check that each response matches its request."""
    connection, times = http.client.HTTPConnection("127.0.0.1", port), []
    for text in texts:
        started = time.perf_counter()
        connection.request("POST", "/predict", json.dumps({"inputs": text}).encode())
        assert json.load(connection.getresponse())["text"] == text
        times.append(time.perf_counter() - started)
    return times


def print_server(model: str, texts: list[str]) -> None:
    command = [sys.executable, "-m", "absa_hf", "serve", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(server.stderr.readline().rpartition(":")[2])
            print_header("Server's clients", "Texts per second", "Median ms", "Memory after, GB")
            for clients, sent in [(1, texts[:32]), *[(32, texts)] * 3]:
                started, partitions = (
                    time.perf_counter(),
                    [sent[n::clients] for n in range(clients)],
                )
                with ThreadPoolExecutor(clients) as pool:
                    times = [
                        t
                        for client_times in pool.map(run_client, [port] * clients, partitions)
                        for t in client_times
                    ]
                rate = len(sent) / (time.perf_counter() - started)
                memory = psutil.Process(server.pid).memory_info().rss / 1e9
                print_row(clients, rate, 1000 * statistics.median(times), memory)
        finally:
            server.terminate()
