"""TLS and signing in, and Triton's replicas, on the real services."""

import asyncio
import shutil
import socket
from contextlib import ExitStack, asynccontextmanager
from types import SimpleNamespace

import psutil
import pytest

from mimawari.errors import MimawariError, Outage
from mimawari.local.kafka import Kafka
from mimawari.local.postgres import Postgres
from mimawari.local.roles import WATCH, metric
from mimawari.local.service import LOOPBACK, free_port
from mimawari.local.triton import RUNS_HERE, Triton
from mimawari.operations import trip
from mimawari.scoring import replicas
from mimawari.scoring.scorer import assess, probe
from mimawari.scoring.triton_client import TritonScorer
from mimawari.settings import Settings
from mimawari.store.database import Database
from mimawari.stream.backlog import lag
from mimawari.stream.service import configured_scorer
from mimawari.stream.topics import Publisher, connection, create_topics
from tests.certificates import Authority
from tests.newsroom import ABUSE, FINE, SAMPLE_TEXTS, Site, comment, eventually

PASSWORD = "hunter2"


@asynccontextmanager
async def closing(scorer):
    try:
        yield scorer
    finally:
        await scorer.close()


@pytest.fixture(scope="module")
def secure(tmp_path_factory, bundle):
    """Servers whose certificate holds `localhost` alone. Triton has version 2 of all its models but `bert`."""
    if not RUNS_HERE:
        pytest.skip("Triton runs only on Linux")
    folder, sasl, mutual = tmp_path_factory.mktemp("secure"), free_port(), free_port()
    ours, theirs = Authority(folder, "ours"), Authority(folder, "theirs")
    server = ours.issue("localhost")
    (folder / "both.pem").write_bytes(server.key.read_bytes() + server.certificate.read_bytes())
    login = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    listeners = {
        "listeners": f"SASL_SSL://localhost:{sasl},SSL://localhost:{mutual}",
        "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "both.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": ours.certificate,
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": login,
    }
    kafka = Kafka(folder, listeners, ["--add-scram", f"SCRAM-SHA-512=[name=patrol,password={PASSWORD}]"])
    flags = ["--grpc-use-ssl=1", f"--grpc-server-cert={server.certificate}", f"--grpc-server-key={server.key}"]
    triton, postgres = Triton(folder, bundle, options=flags), Postgres(folder, server)
    for model in ("moderate", "toxicity", "relevance"):
        shutil.copytree(triton.repository.models / model / "1", triton.repository.models / model / "2", symlinks=True)
    kafka.grace = triton.grace = 0
    with ExitStack() as stack:
        for service in [stack.enter_context(each) for each in (kafka, triton, postgres)]:
            service.wait()
        url = postgres.create_database().replace(LOOPBACK, "localhost")
        usual = {
            "kafka": f"localhost:{sasl}",
            "kafka_ca": ours.certificate,
            "kafka_user": "patrol",
            "kafka_password": PASSWORD,
            "triton": triton.address.replace(LOOPBACK, "localhost"),
            "triton_ca": ours.certificate,
            "database_url": f"{url}?sslmode=verify-full&sslrootcert={ours.certificate}",
            "partitions": 1,
            "probe_every": 0,
        }
        yield SimpleNamespace(
            settings=lambda **changes: Settings(**usual | changes),
            mutual={"kafka": f"localhost:{mutual}", "kafka_user": None, "kafka_password": None},
            ours=ours,
            theirs=theirs,
        )


async def test_a_worker_and_a_watch_run_on_verified_connections(secure, start_worker):
    async with Site(secure.settings()) as site:
        worker, watch = start_worker(site.settings, wait=False), start_worker(site.settings, WATCH, wait=False)
        await site.send(comment(text=ABUSE, article_id="a1"))
        await eventually(lambda: watch.is_ready() and metric(watch.url, "mimawari_signals_total"))
        assert [each["action"] for each in await site.read()] == ["hide"]
    assert PASSWORD not in worker.log.read_text() + watch.log.read_text()


async def test_a_client_certificate_signs_in_if_the_broker_trusts_it(secure):
    def settings(pair):
        return secure.settings(**secure.mutual, topic_prefix="mutual.", kafka_certificate=pair[0], kafka_key=pair[1])

    trusted = settings(secure.ours.issue("patrol"))
    await create_topics(trusted)
    async with Publisher(trusted) as publisher:
        await trip.send(publisher, [comment()])
    assert await lag(trusted) == 1
    for pair in (secure.theirs.issue("patrol"), (None, None)):
        with pytest.raises(Outage, match=r"hangs up.*kafka_certificate"):
            await create_topics(settings(pair))


async def test_a_kafka_that_is_refused_or_refuses_is_explained(secure):
    by_number = secure.settings().kafka.replace("localhost", LOOPBACK)
    for changes, fix in [
        ({"kafka_ca": secure.theirs.certificate}, "certificate that is refused.*kafka_ca"),
        ({"kafka_ca": None}, "certificate that is refused"),
        ({"kafka": by_number}, "mismatch.*a name that it holds"),
        ({"kafka_password": "hunter3"}, "refuses the password"),
        ({"kafka_sasl": "PLAIN"}, "Set `kafka_sasl`"),
        ({"kafka_user": None, "kafka_password": None}, "hangs up.*kafka_user"),
        ({"kafka_ca": None, "kafka_tls": False}, "hangs up.*kafka_tls"),
    ]:
        with pytest.raises(Outage, match=fix) as raised:
            await create_topics(secure.settings(**changes))
        assert "hunter" not in str(raised.value)


async def test_a_triton_or_database_with_the_wrong_issuer_or_name_is_refused(secure):
    usual = secure.settings()
    for changes, fix in [
        ({"triton_ca": secure.theirs.certificate}, "Set `triton_ca`"),
        ({"triton": usual.triton.replace("localhost", LOOPBACK)}, "a name that it holds"),
        ({"triton_ca": None}, "triton_tls"),
    ]:
        async with closing(configured_scorer(secure.settings(**changes))) as scorer:
            with pytest.raises(Outage, match=fix):
                await probe(scorer)
    for old, new, fix in [("ours-ours", "theirs-theirs", "sslrootcert"), ("localhost", LOOPBACK, "mismatch")]:
        async with Database(usual.database().replace(old, new)) as database:
            with pytest.raises(Outage, match=f"certificate that is refused.*{fix}"):
                await database.ping()


async def test_no_password_goes_out_in_the_clear_unless_that_is_asked_for(postgres):
    signing_in = {"kafka": f"{LOOPBACK}:{free_port()}", "kafka_user": "patrol", "kafka_password": PASSWORD}
    assert connection(Settings(**signing_in))["security_protocol"] == "SASL_SSL"
    assert connection(Settings(**signing_in, kafka_tls=False))["security_protocol"] == "SASL_PLAINTEXT"
    url = postgres.create_database().replace(LOOPBACK, "127.1")  # The same server, spelt as if it were elsewhere.
    async with Database(url) as database:
        with pytest.raises(Outage, match="offers no TLS"):
            await database.ping()
    async with Database(f"{url}?sslmode=disable") as database:
        await database.ping()


@pytest.mark.parametrize(
    ("changes", "fix"),
    [
        ({"kafka_user": "patrol"}, "Set both"),
        ({"kafka_key": __file__}, "without `kafka_certificate`"),
        ({"kafka_ca": __file__}, "PEM certificates"),
        ({"kafka_certificate": __file__}, "PEM certificate and its key"),
        ({"kafka_ca": __file__, "kafka_tls": False}, "Unset one"),
        ({"kafka": f"kafka://{LOOPBACK}:1"}, "no scheme"),
        ({"kafka": f"{LOOPBACK}:90920"}, "must be host:port"),
    ],
)
def test_settings_that_cannot_work_are_named(changes, fix):
    with pytest.raises(MimawariError, match=fix):
        Publisher(Settings(**{"kafka": f"{LOOPBACK}:1"} | changes))  # Which every role makes as it starts.


async def test_a_version_that_is_absent_or_half_loaded_is_an_outage_and_no_dead_letter(secure):
    async with closing(configured_scorer(secure.settings())) as scorer:
        with pytest.raises(Outage):
            await assess(await scorer.at(3, None), [FINE], [""])
        with pytest.raises(Outage, match="'bert' is not ready"):
            await assess(await scorer.at(2, None), SAMPLE_TEXTS, [""] * len(SAMPLE_TEXTS))
        assert all(await assess(scorer, [FINE], [""]))


async def test_load_is_spread_over_replicas_as_they_come_and_go(triton, flawed_triton, monkeypatch):
    listed = [triton]

    async def name_server(host, port, **_):
        if not listed:
            raise socket.gaierror("no answer")
        return [(socket.AF_INET, 0, 0, "", (LOOPBACK, int(each.address.partition(":")[2]))) for each in listed]

    def served():
        urls = (f"http://{LOOPBACK}:{each.metrics_port}" for each in (triton, flawed_triton))
        return [metric(url, "nv_inference_request_success_total", model="moderate") for url in urls]

    async def shares():
        await scorer.replicas.in_turn()  # Which starts a look-up.
        await asyncio.sleep(0.2)
        before = served()
        for _ in range(6):
            await probe(scorer)
        await eventually(lambda: sum(served()) >= sum(before) + 6)  # Triton counts after it answers.
        return [now - then for now, then in zip(served(), before, strict=True)]

    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", name_server)
    monkeypatch.setattr(replicas, "LOOK_UP_EVERY", 0)
    async with closing(TritonScorer(f"localhost:{free_port()}", 60, 2)) as scorer:
        assert await shares() == [6, 0]
        listed.append(flawed_triton)
        assert await shares() == [3, 3]
        listed.remove(triton)
        assert await shares() == [0, 6]
        listed.clear()
        assert await shares() == [0, 6]


async def test_a_replica_that_is_absent_broken_or_frozen_fails_no_request(triton, flawed_triton, monkeypatch):
    async def all_are_scored():
        assert [all(await assess(scorer, [FINE], [""])) for _ in range(4)] == [True] * 4

    monkeypatch.setattr(replicas, "ANSWERS_WITHIN", 1)
    addresses = f"{LOOPBACK}:{free_port()}, {flawed_triton.address}, {triton.address}"
    async with closing(TritonScorer(addresses, 60, 2)) as scorer:
        await all_are_scored()
        server = psutil.Process(flawed_triton.tether.pid).children()[0]
        server.suspend()
        try:
            await all_are_scored()
        finally:
            server.resume()
        flawed_triton.broken.touch()
        await asyncio.sleep(1.5)  # Until it has rested.
        await all_are_scored()
