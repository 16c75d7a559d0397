import pytest
from structlog.testing import capture_logs

from rota_events.errors import BadInput
from rota_events.model.resources import CPU, GPU, MEMORY
from rota_services.node_manager import cgroups
from rota_services.node_manager.discovery import discover

UUID_END = "d72c-4106-c12f-20bd9faed9f6"
NVIDIA_SMI = """#!/bin/sh
[ "$*" = "--query-gpu=index,uuid --format=csv,noheader" ] || exit 2
echo "0, GPU-8932f937-d72c-4106-c12f-20bd9faed9f6"
echo "1, GPU-89aa0000-d72c-4106-c12f-20bd9faed9f6"
echo "2, GPU-11110000-d72c-4106-c12f-20bd9faed9f6"
"""


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    program = tmp_path / "nvidia-smi"
    program.write_text(NVIDIA_SMI)
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return program


@pytest.mark.parametrize(
    ("visible", "gpus"),
    [
        (None, ["0", "1", "2"]),
        ("", []),
        ("2,1", ["2", "1"]),
        ("0,2,-1,1", ["0", "2"]),
        ("GPU-1111,GPU-8932", [f"GPU-{each}-{UUID_END}" for each in ("11110000", "8932f937")]),
        ("GPU-89", []),
        ("MIG-1,MIG-2", ["MIG-1", "MIG-2"]),
    ],
)
def test_gpus_are_those_that_cuda_would_show(nvidia_smi, monkeypatch, visible, gpus):
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    node = discover("n")
    assert (node.gpus, node.capacity.get(GPU, 0)) == (gpus, 1000 * len(gpus))


def test_given_amounts_win_but_not_over_the_gpus_seen(nvidia_smi):
    node = discover("n", {CPU: 64000, MEMORY: 5, GPU: 1000, "licence": 2})
    assert (node.capacity, node.gpus) == ({CPU: 64000, MEMORY: 5, GPU: 1000, "licence": 2}, ["0"])
    for wrong in (4000, 500):
        with pytest.raises(BadInput):
            discover("n", {GPU: wrong})


def test_a_broken_driver_means_no_gpus(nvidia_smi):
    nvidia_smi.write_text("#!/bin/sh\necho NVIDIA-SMI has failed; exit 9")
    assert discover("n").gpus == []
    with pytest.raises(BadInput, match="can see only 0"):
        discover("n", {GPU: 2000})


def test_a_lost_card_leaves_the_others_under_their_uuids(nvidia_smi):
    nvidia_smi.write_text("""#!/bin/sh
        [ "$1" = -L ] && echo "GPU 0: A10 (UUID: GPU-aa)"
        echo "Unable to determine the device handle for GPU0000:65:00.0: Unknown Error"
        [ "$1" = -L ] && echo "GPU 2: A10 (UUID: GPU-cc)"
        exit 255
    """)
    with capture_logs() as logged:
        assert discover("n").gpus == ["GPU-aa", "GPU-cc"]
    assert "Unknown Error" in logged[0]["reason"]
    with pytest.raises(BadInput, match="can see only 2"):
        discover("n", {GPU: 3000})


def test_a_card_that_mig_has_split_is_offered_as_its_parts(nvidia_smi):
    nvidia_smi.write_text("""#!/bin/sh
        [ "$1" = -L ] || { echo "0, GPU-aa"; echo "1, GPU-bb"; exit; }
        echo "GPU 0: NVIDIA A100 (UUID: GPU-aa)"
        echo "  MIG 3g.40gb     Device  0: (UUID: MIG-01)"
        echo "  MIG 3g.40gb     Device  1: (UUID: MIG-02)"
        echo "GPU 1: NVIDIA A100 (UUID: GPU-bb)"
    """)
    assert discover("n").gpus == ["MIG-01", "MIG-02", "1"]


def test_without_nvidia_smi_only_gpus_that_are_not_hidden_are_numbered(nvidia_smi, monkeypatch):
    nvidia_smi.unlink()
    assert (discover("n").gpus, discover("n", {GPU: 2000}).gpus) == ([], ["0", "1"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,-1,4")
    assert discover("n", {GPU: 1000}).gpus == ["3"]
    for hiding in ("", "-1", "3,-1,4"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hiding)
        with pytest.raises(BadInput):
            discover("n", {GPU: 2000})


def lay_out(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_version_2_limits_are_the_tightest_of_the_ancestors(tmp_path):
    files = {
        "cgroup": "0::/unit/rota-workers",
        "mountinfo": f"30 25 0:26 / {tmp_path}/fs rw shared:4 - cgroup2 cgroup2 rw",
        "fs/unit/memory.max": "1000",
        "fs/unit/cpu.max": "max 100000",
        "fs/unit/rota-workers/memory.max": "max",
        "fs/unit/rota-workers/cpu.max": "150000 100000",
    }
    lay_out(tmp_path, files)
    assert cgroups.limits(tmp_path) == {CPU: 1500, MEMORY: 1000}
    assert cgroups.parent_for_jobs(tmp_path) == tmp_path / "fs/unit"
    lay_out(tmp_path, {"cgroup": "0::/session"})
    assert cgroups.parent_for_jobs(tmp_path) is None


def test_version_1_limits_are_found_inside_a_container(tmp_path):
    files = {
        "cgroup": "4:memory:/pod/x\n2:cpu,cpuacct:/pod/x\n0::/",
        "mountinfo": f"1 2 0:3 /pod/x {tmp_path}/m ro - cgroup cgroup rw,memory\n"
        f"1 2 0:4 /pod/x {tmp_path}/c ro - cgroup cgroup rw,cpu,cpuacct",
        "m/memory.limit_in_bytes": "4096",
        "c/cpu.cfs_quota_us": "50000",
        "c/cpu.cfs_period_us": "100000",
    }
    lay_out(tmp_path, files)
    assert cgroups.limits(tmp_path) == {CPU: 500, MEMORY: 4096}
