"""Whether a study can run on the device that is asked for."""

import importlib.util
import warnings
from pathlib import Path

from mcverify.engine.worker import Worker
from mcverify.errors import InputError, option, unknown
from mcverify.model.experiment import Experiment
from mcverify.study.discovery import experiment_names, find_experiment

_DEVICES = ("cpu", "cuda")


def worker_for(device: str, experiment: Experiment, is_remote: bool) -> type[Worker]:
    if device not in _DEVICES:
        raise unknown("device", device, _DEVICES)
    if device == "cpu":
        return Worker
    if not experiment.simulation.has_gpu_kernel():
        able = [name for name in experiment_names() if find_experiment(name, Path())[0].simulation.has_gpu_kernel()]
        raise InputError(f"{experiment.name} has no GPU kernel; those with one are {', '.join(able)}")
    cuda_option = option("device", "cuda")
    if is_remote:
        raise InputError(f"{cuda_option} cannot go with {option('client')}: use a shard for each GPU")
    if importlib.util.find_spec("numba_cuda") is None:
        raise InputError(f'{cuda_option} needs the cuda extra: in a clone, pip install ".[cuda]"')
    from numba import cuda

    if not cuda.is_available():
        raise InputError(f"{cuda_option}: no CUDA GPU with a working driver was found")
    warnings.filterwarnings("ignore", ".*Grid size .* will likely result in GPU under-utilization")
    from mcverify.engine.backends.cuda import GpuWorker

    return GpuWorker
