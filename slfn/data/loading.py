"""From the `data` keys to training, validation and test rows. Reading is cached, so a sweep reads once."""

import hashlib

from slfn.data.config import DataConfig
from slfn.data.dataset import Dataset
from slfn.data.sets.download import data_folder
from slfn.data.sets.named import load_named, named_digest


def load(config: DataConfig, seed: int) -> Dataset:
    if config.name == "file":
        from slfn.data.user_files import load_file  # brings pandas and Arrow, which named sets do without

        return load_file(config, seed)
    return load_named(config.name, data_folder(), config.validation, config.paper_scaling, seed)


def fingerprint(config: DataConfig) -> str:
    """Identifies the data's content, wherever it is kept."""
    if config.name == "file":
        from slfn.data.user_files import file_digest

        content = " ".join(file_digest(path) for path in (config.path, config.test_path) if path)
    else:
        content = named_digest(config.name, data_folder())
    return hashlib.sha256(content.encode()).hexdigest()[:16]
