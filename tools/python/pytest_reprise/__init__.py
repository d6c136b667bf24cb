"""reprise's plug-in for pytest. Until one of its options is given, it only declares them."""

import os
from typing import Any

import pytest

SCRATCH_VARIABLE = "REPRISE_PYTEST"  # set in the run that is recorded
_LAUNCHES = pytest.StashKey[str]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("reprise")
    for flag, job in (
        ("--reprise", "compare what each test's CUDA kernels wrote with that test's golden"),
        ("--reprise-update", "write the goldens of the tests that pass, and leave the others"),
        ("--reprise-check", "find stray accesses, uninitialised reads and races in each test's launches"),
        ("--reprise-prune", "remove the goldens of tests that no longer exist"),
    ):
        group.addoption(flag, action="store_true", help=job)
    group.addoption("--reprise-dir", metavar="DIR", help="where goldens live (goldens/ beside each test file)")
    for name, meaning in (
        ("dir", "where goldens live"),
        ("rtol", "accept |actual - golden| <= atol + rtol * |golden|"),
        ("atol", "see reprise_rtol"),
        ("ulp", "also accept floats that are at most this many representable values apart"),
        ("rules", "reprise's rules file, with tolerances and exceptions for single kernels"),
    ):
        parser.addini(f"reprise_{name}", meaning)
    parser.addini("reprise_pytorch", "keep PyTorch's own kernels in goldens too", type="bool", default=False)


def _mode(config: pytest.Config, options: Any) -> str | None:
    compares = options.reprise or options.reprise_prune
    # A --reprise in addopts gives way.
    if options.reprise_check and (
        "--reprise" in config.invocation_params.args or options.reprise_prune or options.reprise_update
    ):
        raise pytest.UsageError("--reprise-check records in another way than goldens need; run it by itself")
    if options.help or options.version or options.collectonly:
        return None
    return "check" if options.reprise_check else "update" if options.reprise_update else "compare" if compares else None


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    mode = _mode(early_config, early_config.known_args_namespace)
    if mode and SCRATCH_VARIABLE not in os.environ:
        # The tests run in another process. A conftest may take seconds to import PyTorch, so this one loads none.
        early_config.stash[_LAUNCHES] = mode
        early_config.known_args_namespace.noconftest = True
        args.clear()


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> int | None:
    if _LAUNCHES in config.stash:
        from .launcher import run_recorded

        return run_recorded(config, config.stash[_LAUNCHES])
    return None


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "reprise(rtol=0, atol=0, ulp=0, skip=False): the tolerance of a test's golden, or no golden at all"
    )
    if mode := _mode(config, config.option):
        from .checking import Checking
        from .goldens import Goldens

        config.pluginmanager.register(Checking(config) if mode == "check" else Goldens(config, mode == "update"))
