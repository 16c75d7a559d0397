"""Shares of a GPU, from the command line to the job's environment and `why`."""

from tests.support.cluster import Cluster, eventually


def test_real_jobs_see_their_device_and_a_whole_gpu_waits_for_one_to_clear(tmp_path):
    cluster = Cluster(tmp_path / "cluster")
    cluster.env["ROTA_NODE_GPU"] = "2"
    with cluster.up("--cpu", "8"):
        for name, gpu in (("a", "0.6"), ("b", "0.7"), ("c", "0.25")):
            script = f'echo "$CUDA_VISIBLE_DEVICES" > {tmp_path / name}; sleep 600'
            cluster.rota("submit", "--name", name, "--gpu", gpu, "--", "sh", "-c", script)
        files = [tmp_path / name for name in "abc"]
        eventually(lambda: all(each.exists() and each.read_text() for each in files))
        a, b, c = (each.read_text().strip() for each in files)
        assert a != b == c
        assert {a, b} == set(cluster.json("nodes")[0]["gpus"])

        cluster.rota("submit", "--name", "whole", "--gpu", "1", "--", "true")
        [cause] = cluster.json("why", "whole")["causes"]
        assert "gpu 0.45 free, but no GPU idle and at most 0.4 on a shared one" in cause["text"]
        assert cause["jobs"] in (["j1"], ["j2", "j3"])
        cluster.rota("cancel", "a")
        cluster.rota("wait", "whole")
        assert (
            "share of one" in cluster.rota("submit", "--gpu", "1.5", "--", "true", status=2).stderr
        )
