"""Prometheus metrics, counted from the events of this process. No label holds anyone's text."""

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, generate_latest

from brain.events import Delivered, Judged, ModelReplied, Signal, TurnEnded
from brain.hub import Hub
from brain.thread import Thread


class Metrics:
    def __init__(self, hub: Hub) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, help: str, *labels: str) -> Counter:
            return Counter(f"guanjia_{name}", help, labels, registry=registry)

        self._turns = counter("turns", "Turns ended", "outcome")
        self._calls = counter("tool_calls", "Tool calls judged", "action")
        self._tokens = counter("tokens", "Tokens of threads' model calls", "kind")
        self._usd = counter("cost_usd", "Cost of threads' model calls")
        self._posts = counter("deliveries", "Posts sent or given up", "result")
        running = Gauge("guanjia_running_threads", "Threads at work", registry=registry)
        running.set_function(lambda: len(hub.running))
        asks = Gauge("guanjia_open_approvals", "Approvals not yet answered", registry=registry)
        asks.set_function(lambda: len(hub.threads.index.asks()))

    def watch(self, thread: Thread, signal: Signal) -> None:
        match signal:
            case TurnEnded():
                self._turns.labels(signal.outcome).inc()
            case Judged():
                self._calls.labels(signal.verdict.action).inc()
            case Delivered(done=True):
                self._posts.labels("failed" if signal.error else "sent").inc()
            case ModelReplied():
                self._usd.inc(signal.reply.usage.usd or 0)
                for kind in "input", "cache_read", "cache_write", "output":
                    self._tokens.labels(kind).inc(getattr(signal.reply.usage, kind))

    def text(self) -> bytes:
        return generate_latest(self._registry)
