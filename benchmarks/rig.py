"""A running worker, and ways to load and time it from outside."""

import asyncio
import gc
from pathlib import Path

import psutil
from aiokafka import AIOKafkaConsumer
from sqlalchemy import text

from benchmarks import workload
from mimawari.operations import trip
from mimawari.operations.load import Run
from tests.newsroom import Site, eventually

STAGES = ("moderate", "bert", "toxicity", "relevance")


def processes(service):
    return psutil.Process(service.tether.pid).children(recursive=True)


def cpu_seconds(service, name=""):
    """Where `name` is one of Triton's stages, of that stage's processes alone."""
    its = (each for each in processes(service) if name not in STAGES or f"/models/{name}/" in " ".join(each.cmdline()))
    return sum(sum(each.cpu_times()[:4]) for each in its)


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 // 10**6


class Rig:
    """Synchronous outside, since that is what pytest-benchmark times."""

    def __init__(self, settings, start_worker, *program):
        self._runner, self._sent, self._suspended = asyncio.Runner(), 0, []
        self._run, self._settings = self._runner.run, settings
        self.site = self._run(Site(settings).__aenter__())
        self.worker = start_worker(settings, *program, wait=False)
        self._reader = self._run(self._open_reader())
        self._run(self.site.send(*workload.ARTICLES))
        self._run(eventually(self._has_articles))
        self._run(self._load(workload.comments(600, name="warm")))
        self.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.worker.kill()
        self._run(self._reader.stop())
        self._run(self.site.__aexit__())
        self._runner.close()

    def load(self, events):
        """Leaves the worker suspended until `wait`, so that it starts on a full backlog when the clock does."""
        self._suspended = processes(self.worker) if self.worker.tether else []
        for process in self._suspended:
            process.suspend()
        self._run(self._load(events))

    def wait(self):
        """Until every comment sent has a decision on the topic."""
        while self._suspended:
            self._suspended.pop().resume()
        self._run(eventually(self._is_done, 500))

    def mean_batch(self):
        """A transaction stamps all its decisions with one time."""
        query = text("SELECT count(*) / count(DISTINCT decided_at) FROM decisions")
        return self._run(self.site.database.read(query))[0][0]

    def open_loop(self, events, rate):
        """Send on a fixed schedule, as `mimawari load` does, and give its figures."""
        events = list(events)
        gc.freeze()  # A full collection in this large process would count as the stream's delay.
        figures = self._run(Run(self._settings, self.site.publisher).measure(events, rate))
        gc.unfreeze()
        self._sent += figures.sent
        return figures

    async def _open_reader(self):
        topic = f"{self._settings.topic_prefix}decisions"
        reader = AIOKafkaConsumer(topic, bootstrap_servers=self._settings.kafka)
        await reader.start()
        reader.pause(*reader.assignment())
        return reader

    async def _has_articles(self):
        return len(await self.site.rows("articles")) == len(workload.ARTICLES)

    async def _is_done(self):
        return sum((await self._reader.end_offsets(self._reader.assignment())).values()) >= self._sent

    async def _load(self, events):
        self._sent += await trip.send(self.site.publisher, events)
