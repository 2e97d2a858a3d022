"""Clocks and memory gauges."""

import multiprocessing
import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch

import psutil
from threadpoolctl import threadpool_limits

THREADS = sorted({1, os.cpu_count()})


def timed(function, *arguments):
    """Return the seconds that a call takes, and its result."""
    began = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - began, result


def best_time(function, *arguments, repeats=5):
    return min(timed(function, *arguments)[0] for _ in range(repeats))


def best_over_threads(function, *arguments, repeats=5):
    """Give a peer the thread count that suits it."""
    times = []
    for n_threads in THREADS:
        with threadpool_limits(n_threads):
            times.append(best_time(function, *arguments, repeats=repeats))
    return min(times)


def with_peak_memory(function, *arguments):
    """Return how many MB a call allocates at its peak (mapped files aside), and its result."""
    process, done = psutil.Process(), threading.Event()

    def private_bytes():
        memory = process.memory_info()
        return memory.rss - getattr(memory, "shared", 0)

    samples = [private_bytes()]

    def watch():
        while not done.wait(0.005):
            samples.append(private_bytes())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = function(*arguments)
        samples.append(private_bytes())
    finally:
        done.set()
        watcher.join()
    return (max(samples) - samples[0]) / 1e6, result


def in_new_process(function, *arguments, **environment):
    context = multiprocessing.get_context("spawn")
    with patch.dict(os.environ, environment), ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def time_and_memory(function, *arguments):
    """Return a call's peak MB, seconds and result. A used process would reuse freed memory."""
    megabytes, (seconds, result) = in_new_process(with_peak_memory, timed, function, *arguments)
    return megabytes, seconds, result
