"""Where each test's golden lies, and which goldens have no test."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from . import settings

SUFFIX = ".golden"


def folder_of(config: pytest.Config, test_file: Path) -> Path:
    shared = settings.shared_folder(config)
    if shared is None:
        return test_file.parent / "goldens" / test_file.stem
    base = config.rootpath if test_file.is_relative_to(config.rootpath) else Path(test_file.anchor)
    return shared / test_file.relative_to(base).with_suffix("")


def golden_of(item: pytest.Item) -> Path:
    name = "::".join([*(node.name for node in item.listchain() if isinstance(node, pytest.Class)), item.name])
    plain = re.sub(r"[^A-Za-z0-9_.\[\]-]+", "_", name)[:100]
    # The hash keeps names apart that lose letters here, or on a file system that ignores case.
    if plain != name or name != name.lower():
        plain += "-" + hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:8]
    return folder_of(item.config, item.path) / (plain + SUFFIX)


def _of_deleted_files(config: pytest.Config, test_folder: Path) -> Iterator[Path]:
    # Without a configuration file, the root depends on the arguments, so these could be another folder's goldens.
    if settings.shared_folder(config) and not config.inipath:
        return
    for golden in folder_of(config, test_folder / "any.py").parent.glob(f"*/*{SUFFIX}"):
        name = golden.parent.name
        if not any(entry.stem == name and entry.is_file() for entry in test_folder.iterdir()):
            yield golden


def stale_goldens(config: pytest.Config, collected: dict[Path, set[Path]], partial: set[Path]) -> set[Path]:
    """`collected` has the goldens of each file's tests. The files in `partial` may have more tests."""
    stale = {golden for folder in {file.parent for file in collected} for golden in _of_deleted_files(config, folder)}
    for file in collected.keys() - partial:
        stale |= set(folder_of(config, file).glob(f"*{SUFFIX}"))
    unsure = {folder_of(config, file) for file in partial}
    return {golden for golden in stale.difference(*collected.values()) if golden.parent not in unsure}
