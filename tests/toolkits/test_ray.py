"""Runs on a local Ray cluster of a head node and two workers, one of which is killed during the job."""

import json
import subprocess
from pathlib import Path

import psutil
import pytest
import ray
import yaml
from ray import serve
from ray.cluster_utils import Cluster
from websockets.sync.client import connect

from screenasr.bench.synthetic.generator import synthesize_cases
from screenasr.bench.synthetic.voices import write_wav
from screenasr_client import Client
from screenasr_client.protocol import derive_channel
from serving import find_free_port, http_get, is_listening, join_finals, wait_until
from support import (
    JARGON,
    PLAIN,
    STORY,
    build_command,
    concatenate_audio,
    encode_pcm,
    make_silence,
    run_cli,
    split_words,
    synthesize_speech,
)

TOKEN = "a-token-for-this-test"
FILE_COUNT = 8

pytestmark = pytest.mark.skipif(
    [name for name, interface in psutil.net_if_stats().items() if interface.isup] != ["lo"],
    reason="needs a loopback-only network namespace; run `make test-ray`",
)


@pytest.fixture
def cluster(monkeypatch):
    monkeypatch.setenv("SCREENASR_TOKEN", TOKEN)
    node_options = {"object_store_memory": 200_000_000, "node_ip_address": "127.0.0.1"}
    local_cluster = Cluster(
        initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **node_options}
    )
    local_cluster.workers = [local_cluster.add_node(num_cpus=1, **node_options) for _ in range(2)]
    yield local_cluster
    ray.shutdown()
    local_cluster.shutdown()


def test_bench_results_on_the_cluster_equal_local_results(cluster, tmp_path):
    list(synthesize_cases(tmp_path / "cases", 3, seed=1))
    report_paths = [tmp_path / "local.json", tmp_path / "remote.json"]
    for report_path, options in zip(report_paths, ([], ["--ray", cluster.address]), strict=True):
        result = run_cli("bench", "run", tmp_path / "cases", "--json", report_path, *options)
        assert result.returncode == 0, result.stderr
    local_cases, remote_cases = (json.loads(report_path.read_text())["cases"] for report_path in report_paths)
    assert local_cases == remote_cases


def test_caption_retries_files_after_a_worker_failure(cluster, tmp_path):
    for index in range(FILE_COUNT):
        write_wav(
            tmp_path / f"{index}.wav",
            concatenate_audio(synthesize_speech(STORY), make_silence(2), synthesize_speech(PLAIN)),
        )
    (tmp_path / "broken.wav").write_text("not audio")
    arguments = build_command("caption", *tmp_path.glob("*.wav"), "--format", "txt", "--ray", cluster.address)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: any(tmp_path.glob("*.txt")), 120)
        cluster.remove_node(cluster.workers[0], allow_graceful=False)
        assert len(list(tmp_path.glob("*.txt"))) < FILE_COUNT
        errors = [
            line for line in process.communicate(timeout=240)[1].splitlines() if line.startswith("error")
        ]
    assert [split_words(path.read_text()) for path in tmp_path.glob("*.txt")] == [
        split_words(f"{STORY} {PLAIN}")
    ] * FILE_COUNT
    assert len(errors) == 1 and "broken.wav" in errors[0]


def test_serve_scales_up_and_a_stream_resumes_after_a_replica_failure(cluster, tmp_path, request):
    config = yaml.safe_load((Path(__file__).parents[2] / "deploy/serve.yaml").read_text())
    port = config["http_options"]["port"] = find_free_port()
    config["proxy_location"] = "HeadOnly"  # On one machine, the nodes' proxies would share a port.
    (deployment,) = config["applications"][0]["deployments"]
    deployment["ray_actor_options"]["num_cpus"] = 1
    deployment["autoscaling_config"] |= {
        "max_replicas": 2,
        "target_ongoing_requests": 1,
        "look_back_period_s": 11,
    }
    (tmp_path / "serve.yaml").write_text(yaml.safe_dump(config))
    executable = Path(build_command()[0]).with_name("serve")
    url, broadcast_key = f"ws://127.0.0.1:{port}", "a-broadcast-key-for-this-test"

    def count_running_replicas():
        status = serve.status().applications.get("screenasr")
        return (
            status.deployments["screenasr"].replica_states.get("RUNNING", 0)
            if status and status.deployments
            else 0
        )

    serve_process = subprocess.Popen(
        [executable, "run", "--address", cluster.address, tmp_path / "serve.yaml"]
    )
    request.addfinalizer(serve_process.kill)
    wait_until(lambda: is_listening(port), 60)
    ray.init(cluster.address)
    wait_until(count_running_replicas, 90)
    (first_replica_node,) = [
        node
        for node in cluster.workers
        if ray._private.state.available_resources_per_node()[node.node_id].get("CPU", 0) < 1
    ]
    assert "screenasr" in http_get(url, "/")[1]
    with (
        Client(url, token=TOKEN, terms=["Optuna"], broadcast=broadcast_key) as client,
        Client(url, token=TOKEN),
        Client(url, token=TOKEN),
    ):
        client.send_audio(encode_pcm(concatenate_audio(synthesize_speech(PLAIN), make_silence(1))))
        wait_until(lambda: count_running_replicas() == 2, 90)
        for _ in range(6):  # Each connection may be routed to either replica.
            with connect(f"{url}/v1/watch") as subscriber:
                subscriber.send(json.dumps({"channel": derive_channel(broadcast_key)}))
                assert split_words(join_finals(json.loads(subscriber.recv(30))["captions"])) == split_words(
                    PLAIN
                )
        audio = encode_pcm(synthesize_speech(JARGON))
        client.send_audio(audio[:40_000])
        cluster.remove_node(first_replica_node, allow_graceful=False)
        client.send_audio(audio[40_000:])
    assert split_words(join_finals(client)) == split_words(f"{PLAIN} {JARGON}")
