import copy
import itertools
import threading

import pytest
import timm
import torch

import shamisa
from shamisa.runtime import atomic_write, choose_device, parallel_map
from shamisa.runtime.batch_norm import share_batch_statistics
from tests.support import normal


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "weights").write_text("old")
    with pytest.raises(OSError, match="full"), atomic_write(path) as stream:
        stream.write(b"new")
        raise OSError("full")
    assert [(entry.name, entry.read_text()) for entry in tmp_path.iterdir()] == [("weights", "old")]


def test_results_stream_in_order_from_an_endless_input():
    source = itertools.count()
    assert list(itertools.islice(parallel_map(str, source), 50)) == [str(number) for number in range(50)]
    assert next(source) < 100


def test_torchruns_single_thread_does_not_limit_decoding(monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setattr("os.cpu_count", lambda: 6)
    monkeypatch.setattr("torch.get_num_threads", lambda: 1)
    monkeypatch.setattr("torch.set_num_threads", lambda threads: None)
    assert sorted(parallel_map(threading.Barrier(3).wait, [10] * 3)) == [0, 1, 2]


def test_a_gpu_gets_torchs_shared_statistics_with_the_same_weights_and_activations():
    with torch.random.fork_rng(devices=[]):
        local = timm.create_model("mobilenetv3_small_050", num_classes=0)
    shared = copy.deepcopy(local)
    images = normal(0, 2, 3, 32, 32)
    parameters = list(shared.parameters())
    share_batch_statistics(shared, torch.device("cuda"))
    norms = [each for each in shared.modules() if hasattr(each, "running_mean")]
    assert norms and all(isinstance(each, torch.nn.SyncBatchNorm) for each in norms)
    assert list(map(id, shared.parameters())) == list(map(id, parameters))
    torch.testing.assert_close(shared(images), local(images))
    torch.testing.assert_close(shared.state_dict(), local.state_dict())


def test_explicit_mps_is_accepted(monkeypatch):
    monkeypatch.setattr(torch, "ones", lambda count, device: torch.zeros(count))
    assert choose_device("mps").type == "mps"


def test_gpu_without_kernels_falls_back_only_by_default(monkeypatch, caplog):
    def launch_kernel(count, device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", launch_kernel)
    assert choose_device().type == "cpu"
    assert "has no kernels for this GPU" in caplog.text
    with pytest.raises(shamisa.ShamisaError, match="cuda cannot be used: CUDA error: no kernel image"):
        choose_device("cuda")
