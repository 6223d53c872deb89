"""The work pool's template, filled in by Prefect's own Kubernetes worker. No cluster is asked."""

import json
from uuid import uuid4

import pytest

from pagemill.runs.budget import DRAIN_SECONDS

AMD = {
    "gpus": {"amd.com/gpu": "2"},
    "groups": [44, 110],
    "node_selector": {"gpu": "mi300x"},
    "cache_volume": {"name": "cache", "persistentVolumeClaim": {"claimName": "models"}},
}


@pytest.fixture
def template(infra):
    return json.loads((infra / "kubernetes" / "work-pool.json").read_text())


async def manifest_for(template, variables):
    from prefect.client.schemas import FlowRun

    worker = pytest.importorskip("prefect_kubernetes.worker")
    configuration = await worker.KubernetesWorkerJobConfiguration.from_template_and_values(
        # There are no blocks to look up, and without a client Prefect would start a server.
        template,
        variables,
        client=object(),
    )
    configuration.prepare_for_flow_run(FlowRun(flow_id=uuid4(), name="archive: worker 1"))
    return configuration.job_manifest


def test_prefects_server_accepts_it(template):
    from prefect.server.schemas.actions import WorkPoolCreate

    WorkPoolCreate(name="gpu", type="kubernetes", base_job_template=template)


@pytest.mark.parametrize("variables", [{}, AMD])
async def test_its_job_fits_the_kubernetes_schema(template, variables):
    schemas = pytest.importorskip("kubernetes_validate")
    manifest = await manifest_for(template, variables)
    pod = manifest["spec"]["template"]["spec"]
    # Prefect insists on these two here, where Kubernetes knows and keeps neither.
    del pod["parallelism"], pod["completions"]
    schemas.validate(manifest, "1.33", strict=True)

    assert "{{" not in json.dumps(manifest)
    (container,) = pod["containers"]
    assert container["args"] == ["prefect", "flow-run", "execute"]
    assert container["resources"]["limits"] == variables.get("gpus", {"nvidia.com/gpu": "1"})
    assert [mount["name"] for mount in container["volumeMounts"]] == [
        volume["name"] for volume in pod["volumes"]
    ]
    assert pod["terminationGracePeriodSeconds"] >= DRAIN_SECONDS + 15
