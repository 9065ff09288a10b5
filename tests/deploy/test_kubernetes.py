"""The manifests, given to a real API server that has no nodes, and the pod's command."""

import json
import subprocess
import time
from contextlib import ExitStack

import pytest
import requests
import yaml

from cds_service import config
from tests.deploy.site import Site, is_kept_quietly
from tests.deploy.tools import DEPLOY, findings, run, serving, tool
from tests.servers.processes import free_port, running


@pytest.fixture(scope="module")
def rendered():
    return run(tool("kubectl"), "kustomize", DEPLOY / "kubernetes")


@pytest.fixture
def template(rendered):
    (deployment,) = (m for m in yaml.safe_load_all(rendered) if m["kind"] == "Deployment")
    return deployment["spec"]["template"]


@pytest.fixture
def cron(rendered):
    (job,) = (m for m in yaml.safe_load_all(rendered) if m["kind"] == "CronJob")
    return job["spec"]


@pytest.fixture
def kubectl(vault, tmp_path):
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port, token = free_port(), (vault / "db-password").read_text().strip()
    certificate, key = vault / "tls.crt", vault / "tls.key"
    (tmp_path / "tokens").write_text(f"{token},test,1\n")
    (tmp_path / "kubeconfig").touch()
    store = tool("etcd"), f"--data-dir={tmp_path}/etcd", f"--listen-peer-urls={peer}"
    store += f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"
    server = (
        tool("kube-apiserver"),
        f"--etcd-servers={etcd}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--secure-port={port}",
        f"--tls-cert-file={certificate}",
        f"--tls-private-key-file={key}",
        f"--token-auth-file={tmp_path}/tokens",
        "--service-account-issuer=test",
        f"--service-account-key-file={key}",
        f"--service-account-signing-key-file={key}",
        "--disable-admission-plugins=ServiceAccount",
    )
    client = tool("kubectl"), f"--kubeconfig={tmp_path}/kubeconfig", f"--cache-dir={tmp_path}"
    client += f"--server=https://127.0.0.1:{port}", f"--certificate-authority={certificate}"
    client += f"--token={token}", "--warnings-as-errors"

    def call(*arguments, text=None):
        options = {"input": text, "capture_output": True, "text": True, "timeout": 120}
        return subprocess.run([*client, *arguments], **options)

    with ExitStack() as stack:
        stack.enter_context(running(store, etcd, tmp_path / "etcd.log"))
        stack.enter_context(running(server, f"http://127.0.0.1:{port}", tmp_path / "api.log"))
        deadline = time.monotonic() + 120
        while call("get", "--raw=/readyz").returncode:
            assert time.monotonic() < deadline, (tmp_path / "api.log").read_text()[-4000:]
            time.sleep(0.3)
        yield call


def test_the_api_server_accepts_them_and_the_pod_is_restricted(kubectl, rendered, template, cron):
    apply = "apply", "--validate=strict", "--filename=-"
    applied = kubectl(*apply, text=rendered)
    assert applied.returncode == 0, applied.stderr
    misspelt = kubectl(*apply, text=rendered.replace("livenessProbe", "livenesProbe"))
    assert "livenesProbe" in misspelt.stderr

    no_zone = kubectl(*apply, text=rendered.replace("timeZone: America/", "timeZone: Atlantis/"))
    assert "timeZone" in no_zone.stderr

    create = *apply, "--namespace=delirium-cds", "--dry-run=server"
    for spec in (template["spec"], cron["jobTemplate"]["spec"]["template"]["spec"]):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec}
        admitted = kubectl(*create, text=json.dumps(pod))
        assert admitted.returncode == 0, admitted.stderr
        del pod["spec"]["securityContext"]
        assert "violates PodSecurity" in kubectl(*create, text=json.dumps(pod)).stderr


def test_trivy_finds_only_the_placeholders(rendered, tmp_path):
    (tmp_path / "all.yaml").write_text(rendered)
    # It takes the store's user@host for an email address, and does not know the registry.
    assert set(findings(tmp_path / "all.yaml", tmp_path / "cache")) <= {"KSV-01010", "KSV-0125"}


def entry_of(template, site, image, vault):
    """The pod's container, and the command that runs its image as the pod would."""
    (pod,) = template["spec"]["containers"]
    secret = {"password": (vault / "db-password").read_text().strip()}
    env = {
        entry["name"]: entry.get("value") or secret[source["key"]]
        for entry in pod["env"]
        if not (source := entry.get("valueFrom", {}).get("secretKeyRef", {})).get("optional")
    }
    at = {mount["name"]: mount["mountPath"] for mount in pod["volumeMounts"]}
    mounts = {at["config"]: site.mounts["/etc/delirium-cds"]}
    mounts[f"{at['database-ca']}/ca.crt"] = vault / "tls.crt"
    user = str(template["spec"]["securityContext"]["runAsUser"])
    return pod, (*image.container(mounts, env, user), *image.listed("ENTRYPOINT"))


def test_the_census_runs_at_five_local_time_and_takes_no_calls(
    cron, rendered, template, image, database, vault, tmp_path
):
    shipped, job = DEPLOY / "kubernetes/config.toml", cron["jobTemplate"]["spec"]["template"]
    assert (cron["schedule"], cron["timeZone"]) == ("0 5 * * *", config.load(shipped).timezone)
    assert cron["concurrencyPolicy"] == "Forbid"
    (service,) = (m for m in yaml.safe_load_all(rendered) if m["kind"] == "Service")
    selector = service["spec"]["selector"].items()
    assert selector <= template["metadata"]["labels"].items()
    assert not selector <= job["metadata"]["labels"].items()
    site = Site(tmp_path, shipped, database)
    site.add_census()
    pod, entry = entry_of(job, site, image, vault)
    assert is_kept_quietly(run(*entry, *pod["args"]))


def test_the_pods_command_answers_its_probes(template, image, database, vault, tmp_path):
    site = Site(tmp_path, DEPLOY / "kubernetes/config.toml", database)
    pod, entry = entry_of(template, site, image, vault)
    with serving([*entry, *pod["args"], *site.loopback], site.url, site.log):
        for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
            assert requests.get(site.url + pod[probe]["httpGet"]["path"], timeout=60).ok
        assert site.gives_a_card(site.url)
        # Cards come without the store too; this shows that it is reached, over verified TLS.
        run(*entry, "doctor", "--config=config.toml")
        # An ingress controller may match the prefix and pass such a path on as it is.
        assert requests.get(f"{site.url}/app/..%2fmetrics", timeout=60).status_code == 404
