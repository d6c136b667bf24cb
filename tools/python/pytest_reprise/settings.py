"""What the command line, the configuration and a marker ask for."""

import math
from pathlib import Path
from typing import Any

import pytest

Rule = dict[str, float]
_TOLERANCES = {"rtol": float, "atol": float, "ulp": int}


def _rule(given: dict[str, Any], where: str) -> list[Rule]:
    rule: Rule = {}
    for name, text in given.items():
        try:
            rule[name] = _TOLERANCES[name](str(text))
        except ValueError:
            rule[name] = math.nan
        if not 0 <= rule[name] < 2**63:
            kind = "a whole number" if name == "ulp" else "a number"
            raise pytest.UsageError(f"{where}{name} is {text!r}; give {kind} of 0 or more")
    return [rule] if rule else []


def _ini(config: pytest.Config, name: str) -> Any:
    try:
        return config.getini(f"reprise_{name}")
    except TypeError:
        raise pytest.UsageError(f"pytest's [tool.pytest] wants reprise_{name} as text; put it in quotes") from None


def _ini_path(config: pytest.Config, name: str) -> Path | None:
    text = _ini(config, name)
    return (config.inipath.parent if config.inipath else config.rootpath) / text if text else None


def default_rules(config: pytest.Config) -> list[Rule]:
    return _rule({name: value for name in _TOLERANCES if (value := _ini(config, name)) != ""}, "reprise_")


def rules_file(config: pytest.Config) -> Path | None:
    file = _ini_path(config, "rules")
    if file and not file.is_file():
        raise pytest.UsageError(f"reprise_rules names {file}, which is no file; correct it, or remove it")
    return file


def shared_folder(config: pytest.Config) -> Path | None:
    """None, if each test file has its goldens beside it."""
    given = config.option.reprise_dir
    return config.invocation_params.dir / Path(given).expanduser() if given else _ini_path(config, "dir")


def is_skipped(item: pytest.Item) -> bool:
    return bool(next((mark.kwargs["skip"] for mark in item.iter_markers("reprise") if "skip" in mark.kwargs), False))


def own_rules(item: pytest.Item) -> list[Rule]:
    """The closest marker comes last, and so wins."""
    rules: list[Rule] = []
    for mark in item.iter_markers("reprise"):
        if mark.args or mark.kwargs.keys() - _TOLERANCES.keys() - {"skip"}:
            raise pytest.UsageError("the marker reprise takes only the keywords rtol, atol, ulp and skip")
        rules[:0] = _rule({name: value for name, value in mark.kwargs.items() if name != "skip"}, "the marker's ")
    return rules
