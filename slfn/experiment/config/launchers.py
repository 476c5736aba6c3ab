"""Sharing the cores between the jobs that a launcher runs at once."""

import os

from omegaconf import DictConfig

_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def launcher(config: DictConfig) -> str:
    """Return the name of the launcher's class, such as BasicLauncher."""
    return config.hydra.launcher._target_.rpartition(".")[2]


def is_serial(config: DictConfig) -> bool:
    """Return whether the jobs run one after another, in this process."""
    return launcher(config) == "BasicLauncher"


def is_local(config: DictConfig) -> bool:
    """Return whether the jobs run on this machine."""
    return launcher(config) in ("BasicLauncher", "JoblibLauncher", "LocalLauncher")


def logs_to_files(config: DictConfig) -> bool:
    """Return whether the launcher stores what its jobs print."""
    return "submitit_folder" in config.hydra.launcher


def _limit_threads(threads: int) -> None:
    """Limit each job's threads through the environment, unless the user has set a limit."""
    if not any(name in os.environ for name in _THREAD_LIMITS):
        os.environ.update(dict.fromkeys(_THREAD_LIMITS, str(threads)))


def share_cores(config: DictConfig, jobs: int, threads: int) -> None:
    """Set how many of `jobs` run at once if each wants `threads`, and what `threads=auto` means."""
    if is_serial(config):
        return
    from joblib import cpu_count  # honours affinity and container limits

    settings = config.hydra.launcher
    sweeper = config.hydra.sweeper
    cores = cpu_count()
    if launcher(config) == "JoblibLauncher" and settings.n_jobs == -1:
        settings.n_jobs = max(1, min(cores // threads, jobs))  # joblib limits their threads itself
    elif launcher(config) == "LocalLauncher":  # starts a whole batch at once
        batch = "max_batch_size" if "max_batch_size" in sweeper else "n_jobs"
        threads = settings.cpus_per_task or threads
        sweeper[batch] = sweeper[batch] or max(1, min(cores // threads, jobs))
        _limit_threads(settings.cpus_per_task or max(1, cores // sweeper[batch]))
    elif launcher(config) == "SlurmLauncher":
        settings.cpus_per_task = settings.cpus_per_task or threads
        _limit_threads(settings.cpus_per_task)


def batch_size(config: DictConfig, jobs: int) -> int:
    """Return how many jobs to hand the launcher at once. It keeps their configs until all have ended."""
    if is_serial(config):
        return 1
    asked = config.hydra.sweeper.max_batch_size
    return asked if asked and asked > 0 else jobs
