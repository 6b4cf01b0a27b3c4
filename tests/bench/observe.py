"""A command's time, memory and API requests, as a user and in a namespace of its own."""

import asyncio
import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from measure import Command, run

CLUSTER_TOOLS = Path(__file__).resolve().parents[1] / "cluster"
CLUSTER = Path(os.environ["KUBECONFIG"]).parent


@dataclass
class User:
    name: str
    kubeconfig: Path


@dataclass
class Sample:
    seconds: float
    mebibytes: float
    requests: int


# By work, then by tool.
Samples = dict[str, dict[str, list[Sample]]]


def seconds(samples: list[Sample]) -> float:
    return statistics.median(sample.seconds for sample in samples)


def mebibytes(samples: list[Sample]) -> float:
    return max(sample.mebibytes for sample in samples)


def show(title: str, samples: Samples) -> None:
    print(f"\n{title:<26}{'median s':>10}{'spread':>16}{'requests':>10}{'peak MiB':>10}")
    for step, tools in samples.items():
        for tool, runs in tools.items():
            times = [sample.seconds for sample in runs]
            spread = f"{min(times):.2f}-{max(times):.2f}"
            requests = statistics.median_low(sample.requests for sample in runs)
            figures = f"{seconds(runs):>10.2f}{spread:>16}{requests:>10}{mebibytes(runs):>10.0f}"
            print(f"{step:<16}{tool:<10}{figures}", flush=True)


def new_user() -> User:
    name = f"bench-{secrets.token_hex(4)}"
    kubeconfig = Path(f"{name}.kubeconfig").resolve()
    kubeconfig.write_text(run([CLUSTER_TOOLS / "control-plane", "admin", CLUSTER, name]))
    run(["kubectl", "create", "namespace", name])
    return User(name, kubeconfig)


def await_quiet() -> None:
    """Controllers go on working after a command, which must not count against the next."""

    def idle_ticks() -> int:
        return int(Path("/proc/stat").read_text().split()[4])

    interval, cores = 0.5, os.cpu_count() or 1
    for _ in range(60):
        before = idle_ticks()
        time.sleep(interval)
        if idle_ticks() - before > 0.8 * interval * cores * os.sysconf("SC_CLK_TCK"):
            return


def observe(command: Command, user: User) -> Sample:
    await_quiet()
    log = CLUSTER / "audit.log"
    offset = log.stat().st_size
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        elapsed = time.perf_counter() - started
        if status != 0:
            output.seek(0)
            sys.exit(f"error: {' '.join(map(str, command))} failed:\n{output.read()[-2000:]}")
    # A request is logged just after it is answered.
    time.sleep(0.2)
    with log.open() as lines:
        lines.seek(offset)
        events = (json.loads(line) for line in lines if user.name in line and line.endswith("\n"))
        # A watch is logged twice, under one ID.
        requests = {it["auditID"] for it in events if it["user"]["username"] == user.name}
    return Sample(elapsed, usage.ru_maxrss / 1024, len(requests))


async def relay(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    loop = asyncio.get_running_loop()
    with suppress(ConnectionError):
        while data := await source.read(1 << 16):
            loop.call_later(delay, sink.write, data)
    loop.call_later(delay, sink.close)


@contextmanager
def delayed(user: User, round_trip: float) -> Iterator[None]:
    """Sends the user's connections through a relay that holds all bytes back, as distance does."""
    if not round_trip:
        yield
        return
    port = int((CLUSTER / "apiserver.port").read_text())

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, requests = await asyncio.open_connection("127.0.0.1", port)
        each_way = round_trip / 2
        await asyncio.gather(relay(reader, requests, each_way), relay(answers, writer, each_way))

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(connect, "127.0.0.1", 0))
    own_port = server.sockets[0].getsockname()[1]
    user.kubeconfig.write_text(user.kubeconfig.read_text().replace(f":{port}", f":{own_port}"))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield
    finally:
        loop.call_soon_threadsafe(server.close)
