"""The work pool's template, filled in by Prefect's own Kubernetes worker. No cluster is asked."""

import json
import os
import re
import subprocess
import sys
from uuid import uuid4

import pytest

from pagemill.core.capacity import usable_cpus, usable_memory
from pagemill.core.errors import SettingsError
from pagemill.runs.deadlines import DRAIN_SECONDS
from tests.support.deployments import Api
from tests.support.mill import wait_for, write_lines

AMD = {
    "gpus": {"amd.com/gpu": "2"},
    "groups": [44, 110],
    "node_selector": {"gpu": "mi300x"},
    "cache_volume": {"name": "cache", "persistentVolumeClaim": {"claimName": "models"}},
}


@pytest.fixture
def template(infra):
    return json.loads((infra / "kubernetes" / "work-pool.json").read_text())


async def manifest_for(template, variables, flow_run_id):
    from prefect.client.schemas import FlowRun

    worker = pytest.importorskip("prefect_kubernetes.worker")
    configuration = await worker.KubernetesWorkerJobConfiguration.from_template_and_values(
        # There are no blocks to look up, and without a client Prefect would start a server.
        template,
        variables,
        client=object(),
    )
    configuration.prepare_for_flow_run(
        FlowRun(id=flow_run_id, flow_id=uuid4(), name="archive: worker 1")
    )
    return configuration.job_manifest


def test_prefects_server_accepts_it(template):
    from prefect.server.schemas.actions import WorkPoolCreate

    WorkPoolCreate(name="gpu", type="kubernetes", base_job_template=template)


@pytest.mark.parametrize("variables", [{}, AMD])
async def test_its_job_fits_the_kubernetes_schema(template, variables):
    schemas = pytest.importorskip("kubernetes_validate")
    manifest = await manifest_for(template, variables, uuid4())
    pod = manifest["spec"]["template"]["spec"]
    # Prefect insists on these two here, where Kubernetes knows and keeps neither.
    del pod["parallelism"], pod["completions"]
    schemas.validate(manifest, "1.33", strict=True)

    assert "{{" not in json.dumps(manifest)
    (container,) = pod["containers"]
    assert container["resources"]["limits"] == variables.get("gpus", {"nvidia.com/gpu": "1"})
    assert [mount["name"] for mount in container["volumeMounts"]] == [
        volume["name"] for volume in pod["volumes"]
    ]
    assert pod["terminationGracePeriodSeconds"] >= DRAIN_SECONDS + 15


async def test_a_pod_keeps_to_its_requests_and_is_not_evicted_first(template, monkeypatch):
    manifest = await manifest_for(template, {"env": {"OWN": "kept"}}, uuid4())
    pod = manifest["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    assert container["resources"]["requests"]["ephemeral-storage"] == "60Gi"
    assert pod["metadata"]["annotations"]["karpenter.sh/do-not-disrupt"] == "true"
    assert {"name": "OWN", "value": "kept"} in container["env"]
    requested = {"requests.cpu": "1", "requests.memory": "1000000"}
    for entry in (entry for entry in container["env"] if "valueFrom" in entry):
        resource = entry["valueFrom"]["resourceFieldRef"]["resource"]
        monkeypatch.setenv(entry["name"], requested[resource])
    assert (usable_cpus(), usable_memory()) == (1, 1_000_000)
    monkeypatch.setenv("PAGEMILL_MEMORY_BYTES", "48Gi")
    with pytest.raises(SettingsError, match="PAGEMILL_MEMORY_BYTES is '48Gi'"):
        usable_memory()


def start_container(manifest, variables):
    """As a process, with the `$(NAME)`s in its arguments filled in as Kubernetes would."""
    (container,) = manifest["spec"]["template"]["spec"]["containers"]
    given = {entry["name"]: entry["value"] for entry in container["env"] if "value" in entry}
    env = os.environ | given | variables
    words = (word.replace("/opt/pagemill/environment", sys.prefix) for word in container["args"])
    command = [re.sub(r"\$\((\w+)\)", lambda name: env[name[1]], word) for word in words]
    return subprocess.Popen(command, env=env)


@pytest.mark.slow
async def test_an_evicted_worker_finishes_what_is_in_flight(
    template, pagemill, prefect_server, engine, mill
):
    """Under `prefect flow-run execute`, Prefect's own command, it would be killed at once."""
    pytest.importorskip("prefect_kubernetes")
    api, pool = Api(prefect_server.api_url, prefect_server.auth), str(uuid4())
    api.post("/work_pools/", name=pool, type="kubernetes", base_job_template=template)
    engine.delay = 5
    write_lines(mill.source / "a.jsonl", [{"prompt": f"Question {n}"} for n in range(200)])
    settings = mill.settings("generate", server=engine.url, concurrency=2, work_pool=pool)
    values = settings.model_dump(exclude_defaults=True)
    job_file = mill.source.with_name("job.toml")
    job_file.write_text("".join(f"{key} = {json.dumps(values[key])}\n" for key in values))
    run = pagemill.start("run", job_file)
    in_pool = {"name": {"any_": [pool]}}
    wait_for(lambda: run.poll() is not None or api.runs(work_pools=in_pool), 200)
    assert run.poll() is None, pagemill.finish(run).err
    (flow_run,) = api.runs(work_pools=in_pool)

    manifest = await manifest_for(template, {}, flow_run["id"])
    with start_container(manifest, pagemill.variables) as container:
        try:
            wait_for(lambda: engine.running == 2, 200)
        finally:
            container.terminate()
    assert (container.returncode, engine.abandoned) == (0, 0)
    assert mill.counts().chunks.done == engine.completed >= 2
    wait_for(lambda: len(api.runs(work_pools=in_pool)) == 2)
