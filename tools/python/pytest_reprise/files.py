"""Where each test's golden lies, and which goldens have no test."""

import glob
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from . import settings

SUFFIX = ".golden"
_MAGIC = b"reprise golden "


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


def _of_deleted_files(config: pytest.Config, test_folders: set[Path]) -> Iterator[Path]:
    shared = settings.shared_folder(config)
    if shared is None:
        places = [(file, folder) for folder in test_folders for file in folder.glob(f"goldens/*/*{SUFFIX}")]
    else:
        # Without a configuration file, the root depends on the arguments, so these could be another folder's goldens.
        goldens = shared.rglob(f"*/*{SUFFIX}") if config.inipath else ()
        places = [(file, config.rootpath / file.parent.parent.relative_to(shared)) for file in goldens]
    for golden, folder in places:
        if not any(entry.is_file() for entry in folder.glob(glob.escape(golden.parent.name) + ".*")):
            yield golden


def _is_ours(file: Path) -> bool:
    """Other tools call their files goldens too."""
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(len(_MAGIC)) == _MAGIC


def stale_goldens(config: pytest.Config, collected: dict[Path, set[Path]], partial: set[Path]) -> set[Path]:
    """`collected` has the goldens of each file's tests. The files in `partial` may have more tests."""
    stale = set(_of_deleted_files(config, {file.parent for file in collected}))
    for file in collected.keys() - partial:
        stale |= set(folder_of(config, file).glob(f"*{SUFFIX}"))
    unsure = {folder_of(config, file) for file in partial}
    return {
        golden for golden in stale.difference(*collected.values()) if golden.parent not in unsure and _is_ours(golden)
    }
