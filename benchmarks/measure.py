"""Calls the servers in turn, and takes the CPU time that each spends."""

import sys
import time
from collections import defaultdict
from dataclasses import dataclass

import requests

from benchmarks.cases import Case
from benchmarks.servers import TIMEOUT_SECONDS, Server, connect
from benchmarks.tokens import Signer

# Seconds per call in each round, by hook, size and server.
Samples = dict[tuple[str, int, str], list[float]]


@dataclass(frozen=True)
class Plan:
    rounds: int
    # The least CPU time that a batch takes. The clock ticks every 0.01 seconds.
    batch_seconds: float
    # On a slow or busy machine, no round starts that would end after this.
    limit_seconds: float


FULL = Plan(rounds=11, batch_seconds=0.5, limit_seconds=300)
QUICK = Plan(rounds=2, batch_seconds=0.2, limit_seconds=45)
# The typed peer takes most of the time, and is far from any limit.
_TYPED_ROUNDS = 3


def run(servers: list[Server], cases: list[Case], signer: Signer, plan: Plan) -> Samples:
    deadline = time.monotonic() + plan.limit_seconds
    print("Warming up ...", file=sys.stderr)
    for case in cases:
        for server in servers:
            _batch(server, case, signer, plan.batch_seconds / 4, 0)
    samples: Samples = defaultdict(list)
    for number in range(plan.rounds):
        print(f"Round {number + 1} of {plan.rounds} ...", file=sys.stderr)
        began = time.monotonic()
        # The order changes, so that no server always follows the same one.
        order = servers[::-1] if number % 2 else servers
        order = [s for s in order if s.name != "peer-typed" or number < _TYPED_ROUNDS]
        for case in cases:
            for server in order:
                seconds = _batch(server, case, signer, plan.batch_seconds, number)
                samples[case.hook, case.size, server.name].append(seconds)
        now = time.monotonic()
        if now + (now - began) > deadline:
            break
    return samples


def _batch(server: Server, case: Case, signer: Signer, least_seconds: float, first: int) -> float:
    """CPU seconds per call, over one connection."""
    # Whole rotations weigh the charts alike. The typed peer is too slow for that on large ones.
    step = 1 if server.name == "peer-typed" and case.size > 500 else len(case.bodies)
    calls, spent = 0, 0.0
    with connect() as session:
        before = server.cpu_seconds()
        while spent < least_seconds:
            for turn in range(calls, calls + step):
                call(session, server, case, signer, first + turn)
            calls += step
            spent = server.cpu_seconds() - before
    return spent / calls


def call(session: requests.Session, server: Server, case: Case, signer: Signer, turn: int) -> None:
    url = server.base + server.prefix + case.hook
    reply = session.post(url, case.body(turn), headers=signer.headers(url), timeout=TIMEOUT_SECONDS)
    if reply.status_code != 200:
        problem = f"status {reply.status_code}"
    elif reply.headers.get("Connection", "").lower() == "close":
        problem = "the connection was not kept alive"
    else:
        problem = server.check(reply.json()["cards"], case.size)
    if problem:
        raise SystemExit(f"{server.name}, {case.hook}, {case.size}: {problem}\n{reply.text[:1000]}")
