"""A Ray cluster of two CPUs that talks to nothing but itself. Run as a script, it is that cluster."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

ISOLATION = {
    # Despite its name, this makes Ray use 127.0.0.1 on any system, and not look for a route to 8.8.8.8.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_USAGE_DISABLED": "1",
    "RAY_DATA_USAGE_CLUSTER_METRICS_DISABLED": "1",
    "RAY_AUTH_MODE": "disabled",
    "RAY_memory_monitor_refresh_ms": "0",  # other programs' memory must not get a worker killed
    "OMP_NUM_THREADS": "1",
}


class Cluster(NamedTuple):
    address: str
    pid: int
    environment: dict[str, str]  # for the processes that join it


@contextmanager
def local_cluster():
    with tempfile.TemporaryDirectory(
        dir="/tmp", ignore_cleanup_errors=True
    ) as home:  # socket paths are short
        # Even with statistics and the dashboard off, Ray asks the clouds' metadata addresses where it
        # runs, unless this file tells it.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        environment = os.environ | ISOLATION | {"HOME": home, "RAY_TMPDIR": home}
        environment.pop("RAY_ADDRESS", None)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [sys.executable, __file__]
        with subprocess.Popen(command, env=environment, text=True, start_new_session=True, **pipes) as head:
            try:
                address = head.stdout.readline().strip()
                assert address.startswith("127.0.0.1:")
                yield Cluster(address, head.pid, environment)
                head.communicate(timeout=300)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(head.pid, signal.SIGKILL)


if __name__ == "__main__":
    import ray

    assert os.environ.items() >= ISOLATION.items()
    assert Path("~/ray_bootstrap_config.yaml").expanduser().is_file()
    context = ray.init(
        "local",
        num_cpus=2,
        num_gpus=0,
        resources={"TPU": 0},  # a TPU's type would be asked of Google's metadata address
        object_store_memory=100 * 2**20,
        include_dashboard=False,
        log_to_driver=False,
        _node_ip_address="127.0.0.1",
    )
    print(context.address_info["gcs_address"], flush=True)
    sys.stdin.read()  # until the tests end, however they do
