"""`infra/` and its pages, checked by the tools that read them and against what they name. No container is run."""

import json
import re
import shutil
import subprocess
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest
import yaml
from prometheus_client import REGISTRY
from prometheus_client.metrics import MetricWrapperBase
from prometheus_client.parser import text_string_to_metric_families
from typer.main import get_command

from mimawari.cli import app
from mimawari.errors import MimawariError
from mimawari.local import conda
from mimawari.local.service import LOOPBACK, get, run
from mimawari.local.triton import RUNS_HERE, Triton
from mimawari.places import PACKAGE, cached
from mimawari.settings import Settings, load_settings
from mimawari.stream.intake import consumer_group

ROOT = Path(__file__).parents[1]
INFRA = ROOT / "infra"
CHART = INFRA / "chart"
DOCKERFILE = (INFRA / "Dockerfile").read_text().replace("\\\n", "")
ALERTS = yaml.safe_load((CHART / "monitoring/alerts.yml").read_text())["groups"][0]["rules"]
PANELS = json.loads((CHART / "monitoring/dashboard.json").read_text())["panels"]
PAGES = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("deploying", "runbook", "architecture"))
PROSE = PAGES + DOCKERFILE + (CHART / "templates/NOTES.txt").read_text() + (CHART / "values.yaml").read_text()
ENVIRONMENT = {"COMPOSE_PROFILES": "cpu", "POSTGRES_PASSWORD": "p@ss/word", "GRAFANA_PASSWORD": "other"}
LEAST = ["--set", "images.roles=a,images.triton=b,database.secret=c,kafka.brokers=d:9092"]
EVERYTHING = ["--values", CHART / "example.yaml"]


def from_conda(package, version, program):
    return cached(f"{package}-{version}", partial(conda.install, f"{package} =={version}")) / "bin" / program


def helm(*arguments):
    return run("run Helm", [from_conda("kubernetes-helm", "4.2.0", "helm"), *arguments])


def rendered(*values):
    output = helm("template", "mimawari", CHART, "--namespace", "desk", *values)
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(output) if each}


def compose(folder, environment):
    """On a copy, so that a developer's own `.env` is not read."""
    shutil.copy(INFRA / "compose.yaml", folder)
    command = [from_conda("docker-compose", "5.5.1", "docker-compose"), "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def _unpack_from_debian(folder):
    """conda-forge's Prometheus has no promtool. This installs nothing, and needs no root."""
    (folder / "apt/partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={folder}/apt", "-o", f"Dir::Cache={folder}/apt"]
    for step in (["update"], ["download", "^prom(etheus|tool)$"]):  # Two packages since Debian 13.
        subprocess.run([*apt, *step], cwd=folder / "apt", check=True)
    for package in folder.glob("apt/*.deb"):
        run("unpack promtool", ["dpkg-deb", "--extract", package, folder])
    shutil.rmtree(folder / "apt")


def promtool(*arguments):
    if not (shutil.which("promtool") or shutil.which("apt-get")):
        pytest.skip("needs promtool, or apt to fetch it")
    program = shutil.which("promtool") or cached("promtool", _unpack_from_debian) / "usr/bin/promtool"
    return run("run promtool", [program, *arguments])


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    done = compose(tmp_path_factory.mktemp("compose"), ENVIRONMENT | {"COMPOSE_PROFILES": "cpu,gpu"})
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


@pytest.fixture(scope="module")
def objects():
    return rendered(*EVERYTHING)


def pods(objects):
    return [each["spec"]["template"]["spec"] for each in objects.values() if "template" in each.get("spec", ())]


def containers(pod):
    return pod.get("initContainers", []) + pod["containers"]


def queries(objects):
    """Each with the text that names its labels."""
    (trigger,) = objects["ScaledObject", "mimawari-triton"]["spec"]["triggers"]
    return [
        (trigger["metadata"]["query"], ""),
        *((rule["expr"], rule["annotations"]["summary"]) for rule in ALERTS),
        *((each["expr"], each["legendFormat"]) for panel in PANELS for each in panel.get("targets", ())),
    ]


@pytest.mark.parametrize("missing", ENVIRONMENT)
def test_compose_has_no_default_password_or_profile(tmp_path, missing):
    done = compose(tmp_path, {name: value for name, value in ENVIRONMENT.items() if name != missing})
    assert done.returncode
    assert missing in done.stderr


@pytest.mark.parametrize(("profile", "triton"), [("cpu", "triton"), ("gpu", "triton-gpu")])
def test_a_profile_runs_one_triton_under_the_name_that_roles_call(tmp_path, profile, triton):
    services = json.loads(compose(tmp_path, ENVIRONMENT | {"COMPOSE_PROFILES": profile}).stdout)["services"]
    assert [name for name in services if "triton" in name] == [triton]
    aliases = (services[triton]["networks"]["default"] or {}).get("aliases", [])
    assert services["worker"]["environment"]["MIMAWARI_TRITON"] in {f"{name}:8001" for name in [triton, *aliases]}


def test_compose_keeps_to_loopback_and_names_what_is_there(services):
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", ())} == {LOOPBACK}
    assert services["worker"]["environment"]["MIMAWARI_DATABASE_URL"].endswith("sslmode=disable"), "it has no TLS"
    for file in re.findall(r"- \./(\S+?):", (INFRA / "compose.yaml").read_text()):
        assert (INFRA / file).is_file()
    stages = dict(re.findall(r"(?ms)^FROM \S+ AS (\S+)$(.*?)(?=^FROM|\Z)", DOCKERFILE))
    for target in {each["build"]["target"] for each in services.values() if "build" in each}:
        assert re.findall(r"(?m)^USER (\S+)", stages[target])[-1] == "1000:1000"
    for job in yaml.safe_load((INFRA / "compose/prometheus.yml").read_text())["scrape_configs"]:
        (found,) = job["dns_sd_configs"]
        (name,) = found["names"]
        assert job["job_name"] == f"mimawari-{name}"
        assert str(found["port"]) in (services[name]["command"] or ["8002"])


def test_the_build_context_is_what_the_wheel_needs_and_no_more():
    everything, *rules = (line for line in (ROOT / ".dockerignore").read_text().splitlines() if line[0] != "#")
    assert everything == "*"
    included = re.findall(r'(?m)^(\w+) = "mimawari/_resources', (ROOT / "pyproject.toml").read_text())
    needed = {"README.md", "constraints.txt", "pyproject.toml", "workers", *included}
    assert {rule[1:] for rule in rules if rule[0] == "!"} == needed


@pytest.mark.parametrize("values", [LEAST, EVERYTHING], ids=["least", "everything"])
def test_every_pod_is_confined_probed_and_budgeted(values):
    helm("lint", "--strict", CHART, *values)
    objects = rendered(*values)
    assert len(pods(objects)) == 5
    for pod in pods(objects):
        assert (pod["enableServiceLinks"], pod["securityContext"]["runAsNonRoot"]) == (False, True)
        for container in containers(pod):
            assert container["securityContext"]["readOnlyRootFilesystem"]
            mounts = {each["mountPath"]: each["name"] for each in container["volumeMounts"]}
            assert "/tmp" in mounts
            assert set(mounts.values()) <= {each["name"] for each in pod["volumes"]}
    for name in (name for kind, name in objects if kind == "Deployment"):
        spec = objects["Deployment", name]["spec"]
        assert {"startupProbe", "livenessProbe", "readinessProbe"} <= spec["template"]["spec"]["containers"][0].keys()
        assert objects["PodDisruptionBudget", name]["spec"]["selector"] == spec["selector"]
        assert ("replicas" in spec) != (("ScaledObject", name) in objects), "an upgrade must not undo KEDA's scaling"
    assert objects["Service", "mimawari-triton"]["spec"]["clusterIP"] == "None"


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("images.roles=", "images.roles"),
        ("database.secret=", "database.secret"),
        ("kafka.tls=false", "need kafka.tls"),
        ("settings.database_url=postgresql://", "sets `database_url` itself"),
        ("settings.oidc_client_secret=hunter2", "MIMAWARI_OIDC_CLIENT_SECRET in settingsSecret"),
        ("triton.autoscaling.prometheus=", "triton.autoscaling.prometheus"),
    ],
)
def test_the_chart_refuses_values_that_cannot_work(change, named):
    with pytest.raises(MimawariError, match=named):
        rendered(*EVERYTHING, "--set", change)


def test_a_worker_and_keda_reach_the_same_kafka_in_the_same_way(objects, monkeypatch):
    pod = objects["Deployment", "mimawari-worker"]["spec"]["template"]["spec"]
    variables = pod["containers"][0]["env"]
    for each in variables:
        monkeypatch.setenv(each["name"], each.get("value", "secret"))
    settings, scaled = load_settings(), objects["ScaledObject", "mimawari-worker"]["spec"]
    assert (scaled["minReplicaCount"], scaled["maxReplicaCount"]) == (1, settings.partitions) == (1, 24)
    asked = scaled["triggers"][0]["metadata"]
    assert (asked["bootstrapServers"], asked["consumerGroup"]) == (settings.kafka, consumer_group(settings))
    assert (asked["topic"], asked["tls"], asked["sasl"]) == ("mimawari.comments", "enable", "scram_sha512")
    assert pod["terminationGracePeriodSeconds"] > settings.drain_timeout

    sources = [each["secret"] for volume in pod["volumes"] for each in volume.get("projected", {}).get("sources", ())]
    files = {Path("/etc/mimawari", i["path"]): (each["name"], i["key"]) for each in sources for i in each["items"]}
    held = {each["name"]: each["valueFrom"]["secretKeyRef"] for each in variables if "valueFrom" in each}
    references = objects["TriggerAuthentication", "mimawari-kafka"]["spec"]["secretTargetRef"]
    assert {each["parameter"]: (each["name"], each["key"]) for each in references} == {
        "ca": files[settings.kafka_ca],
        "cert": files[settings.kafka_certificate],
        "key": files[settings.kafka_key],
        "username": tuple(held["MIMAWARI_KAFKA_USER"].values()),
        "password": tuple(held["MIMAWARI_KAFKA_PASSWORD"].values()),
    }
    assert files[settings.triton_ca] == ("triton-tls", "ca.crt")


def test_every_setting_that_is_named_is_real(services, objects):
    named = set(re.findall(r"MIMAWARI_([A-Z_]+)", json.dumps([services, *objects.values()]) + PROSE))
    assert "KAFKA_PASSWORD" in named
    assert named - {name.upper() for name in Settings.model_fields} <= {"CACHE", "CONFIG"}


def test_every_command_and_option_that_is_named_is_real(services, objects):
    lines = [each["command"] for each in services.values() if each.get("build", {}).get("target") == "roles"]
    lines += [each["args"] for pod in pods(objects) for each in containers(pod) if each["name"] != "triton"]
    written = re.findall(r"(?m)(?:`|^|bin/|exec server |-- )mimawari ([a-z][^`#|<>\n]*)", PROSE)
    assert len(written) > 10
    for words in lines + [line.split() for line in written]:
        command, rest = get_command(app), list(words)
        while rest and hasattr(command, "commands"):
            assert rest[0] in command.commands, words
            command = command.commands[rest.pop(0)]
        options = {option for parameter in command.params for option in parameter.opts + parameter.secondary_opts}
        assert {word for word in rest if word.startswith("--")} <= options, words


def test_the_alerts_pass_their_tests_and_each_has_a_runbook_entry():
    promtool("test", "rules", INFRA / "alerts.test.yml")
    names = [rule["alert"] for rule in ALERTS]
    assert set(re.findall(r'alertname="(\w+)"', (INFRA / "alerts.test.yml").read_text())) == set(names)
    assert re.findall(r"(?m)^## (Mimawari\w+)$", (ROOT / "docs/runbook.md").read_text()) == names
    assert [rule["annotations"]["runbook"] for rule in ALERTS] == [f"docs/runbook.md#{n.lower()}" for n in names]


def test_prometheus_reads_its_configuration_and_every_query(tmp_path, objects):
    embedded = objects["PrometheusRule", "mimawari-alerts"]["spec"]["groups"][0]["rules"]
    for ours, original in zip(embedded, ALERTS, strict=True):
        assert ours["expr"].count('{namespace="desk",') == original["expr"].count("{") > 0
    assert json.loads(objects["ConfigMap", "mimawari-dashboard"]["data"]["mimawari.json"])["panels"] == PANELS
    rules = [
        {"record": f"query{number}", "expr": query.replace("$__rate_interval", "1m")}
        for number, (query, _) in enumerate(queries(objects))
    ]
    (tmp_path / "alerts.yml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules + embedded}]}))
    promtool("check", "config", shutil.copy(INFRA / "compose/prometheus.yml", tmp_path))


@pytest.fixture
def triton_metrics(tmp_path, bundle, objects):
    """From a real Triton that has the image's options, and answers the chart's probes."""
    if not RUNS_HERE:
        pytest.skip("Triton runs only on Linux")
    _, _, *options = json.loads(re.search(r'ENTRYPOINT (\["tritonserver".*)', DOCKERFILE)[1])
    server = Triton(tmp_path, bundle, options=options)
    with server:
        server.wait()
        (container,) = objects["Deployment", "mimawari-triton"]["spec"]["template"]["spec"]["containers"]
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            get(f"http://{LOOPBACK}:{server._http}{container[probe]['httpGet']['path']}")
        return list(text_string_to_metric_families(get(f"http://{LOOPBACK}:{server.metrics_port}/metrics")))


def our_metrics():
    for file in (each for each in PACKAGE.rglob("*.py") if "from prometheus_client import" in each.read_text()):
        module = import_module(".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts))
        yield from (each for each in vars(module).values() if isinstance(each, MetricWrapperBase))


def test_every_metric_and_label_that_is_used_exists(objects, triton_metrics):
    labels = {"up": set()} | {each.name: set(each.labels) for family in REGISTRY.collect() for each in family.samples}
    for family in triton_metrics:  # The parser gives a counter the ending that Triton does not.
        labels[family.name] = {label for each in family.samples for label in each.labels}
    endings = {"counter": ["_total"], "gauge": [""], "histogram": ["", "_bucket", "_count", "_sum"]}
    for ours in our_metrics():
        (family,) = ours.describe()
        labels |= {family.name + ending: set(ours._labelnames) for ending in endings[family.type]}

    assert set(re.findall(r"\b(?:mimawari|nv)_\w+", PAGES)) <= labels.keys()
    for query, words in queries(objects):
        used = set(re.findall(r"\b(?:(?:mimawari|nv|process)_\w+|\w+(?=\{))", query))
        assert used
        assert used <= labels.keys(), query
        named = re.findall(r"(\w+)=", query) + re.findall(r"(?:labels\.|\{\{)(\w+)", words)
        named += [label for group in re.findall(r"(?:by|on) \((.*?)\)", query) for label in group.split(", ")]
        assert set(named) <= {"namespace", "job", "instance", "le"}.union(*(labels[name] for name in used)), query
