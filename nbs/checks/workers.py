"""Checks of threads, each for a new process: `python workers.py CASE`."""

import multiprocessing
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import torch
from fastcore.test import expect_fail, test_eq
from torch.utils.data import DataLoader

from decoder_nb import GPT, Config, generate, load_model, save_model, speed_up, which_path
from decoder_nb.testing import randomize

models = []  # a forked worker finds its model here


def new_model():
    """One that is large enough for PyTorch to share its work among threads."""
    return randomize(GPT(Config(5000, 128, 1, 4, tie_head=False))).eval()


def write(n_threads=None):
    if n_threads is not None:
        torch.set_num_threads(n_threads)
    return generate(models[0], [[1, 2, 3] * 8], max_new_tokens=4)


def in_a_fork(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function, arguments).get(timeout=60)


def check_forks():
    expected = write()
    test_eq(in_a_fork(write), expected)
    with expect_fail(RuntimeError, "spawn"):
        in_a_fork(write, 2)
    test_eq((write(), torch.get_num_threads()), (expected, 2))
    return expected


def after_the_kernels():
    models.append(speed_up(new_model()))
    assert which_path(models[0]).startswith("replayed")
    expected = check_forks()

    loader = DataLoader(range(4), 2, num_workers=1, multiprocessing_context="fork")
    test_eq([batch.tolist() for batch in loader], [[0, 1], [2, 3]])
    subprocess.run(["true"], check=True, preexec_fn=lambda: None)

    done = threading.Event()

    def keep_writing():  # and so hold the kernels' lock for much of the time
        while not done.is_set():
            write()

    writer = threading.Thread(target=keep_writing, daemon=True)
    writer.start()
    for _ in range(10):
        test_eq(in_a_fork(write), expected)
    done.set()
    writer.join()  # or it may be inside PyTorch when the interpreter ends


def after_pytorch_alone():
    test_eq(in_a_fork(torch.get_num_threads), 2)  # importing changes nothing
    models.append(new_model())
    check_forks()


def after_loading():
    with tempfile.TemporaryDirectory() as folder:
        save_model(new_model(), folder)
        models.append(load_model(folder))
    test_eq(in_a_fork(write), write())


def on_macos():
    """The crash needs a Mac. Its cause is that Numba loads an OpenMP."""
    import numba

    models.append(new_model())
    expected = write()
    import decoder_nb.speed.loop  # noqa: F401  (so that no import sees the wrong platform)

    with patch("sys.platform", "darwin"):
        assert which_path(speed_up(models[0])).startswith("replayed")
    test_eq(numba.threading_layer(), "workqueue")
    assert "numba.np.ufunc.omppool" not in sys.modules
    with ThreadPoolExecutor(3) as pool:  # this layer aborts if two callers enter at once
        test_eq(list(pool.map(write, [None] * 30)), [expected] * 30)


if __name__ == "__main__":
    torch.set_num_threads(2)
    globals()[sys.argv[1]]()
