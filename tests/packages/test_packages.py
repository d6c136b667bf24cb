"""Installs reprise in each way that the README gives, and records and replays with it on the stand-in driver.

Nothing may lean on the checkout or on a build folder, so each package is built from a copy that is then deleted, or is
checked for their paths. To save time, only FetchContent compiles all of reprise again, unoptimised and for one GPU.
"""

import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["REPRISE_BUILD"])
OLDEST_GLIBC = "2.35"  # of a plain build; tools/wheel tests its own
PACKAGES_ARE_BUILT_ON_GLIBC = "2.36"


def run(*command, cwd=None, **variables):
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    finished = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    if finished.returncode != 0:
        raise AssertionError(
            f"{command} exited {finished.returncode}:\n{finished.stdout[-4000:]}{finished.stderr[-4000:]}"
        )
    return finished.stdout + finished.stderr


def version(text):
    return tuple(map(int, text.split(".")))


class Packages(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.scratch = Path(directory.name)
        self.work = self.scratch / "work"
        self.under = []
        shutil.copytree(BUILD / "test/standin", self.work / "standin", symlinks=True)
        for program in ("demo_good", "pipeline"):
            shutil.copy(BUILD / "test" / program, self.work)
        shutil.copytree(BUILD / "test/images", self.work / "images")
        toolkit = ROOT / ".toolkit/nvidia/cu13"
        self.toolchain = {"CMAKE_GENERATOR": "Ninja"}
        self.toolchain |= {"CUDA_HOME": toolkit} if toolkit.exists() else {}

    def use(self, *command):
        return run(*self.under, *command, cwd=self.work, LD_LIBRARY_PATH=self.work / "standin")

    def expect_round_trip(self, reprise, *options):
        said = self.use(reprise, "record", "-o", "demo.reprise", *options, "--", "./demo_good")
        self.assertIn("5 launches: 5 exact", self.use(reprise, "replay", "demo.reprise"))
        return said

    def expect_examples_to_work(self, reprise, folder):
        self.assertIn("of 5 launches", self.expect_round_trip(reprise, "--observer", folder / "libstray_pointers.so"))
        self.assertIn("[  PASSED  ] 2 tests", self.use(folder / "capture_test"))

    def expect_self_contained(self, prefix):
        binaries = [prefix / "bin/reprise", *prefix.rglob("libreprise*.so")]
        self.assertEqual(len(binaries), 3)
        for binary in binaries:
            needs = run("objdump", "-p", binary)
            self.assertLessEqual(set(re.findall(r"NEEDED +(\w+)", needs)), {"libc", "libm", "ld"})
            self.assertNotRegex(needs, "RPATH|RUNPATH")
            newest = max(map(version, re.findall(r"GLIBC_([\d.]+)", needs)))
            host = platform.libc_ver()[1]
            self.assertLessEqual(
                newest, version(OLDEST_GLIBC if version(host) <= version(PACKAGES_ARE_BUILT_ON_GLIBC) else host)
            )
        for file in (prefix / "lib/cmake").rglob("*.cmake"):
            self.assertNotIn(str(ROOT), file.read_text())
        self.assertEqual(run("groff", "-man", "-ww", "-z", prefix / "share/man/man1/reprise.1"), "")
        run("bash", "-n", prefix / "share/bash-completion/completions/reprise")
        run("zsh", "-n", prefix / "share/zsh/site-functions/_reprise")

    def pack(self, generator, pattern):
        run("cpack", "-G", generator, "--config", BUILD / "CPackConfig.cmake", "-B", self.scratch / "packed")
        (package,) = (self.scratch / "packed").glob(pattern)
        return package

    def repository(self):
        """The working tree, as the one commit of a new repository."""
        folder = self.scratch / "repository"
        for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
            if (ROOT / name).is_file():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, folder / name)
        run("git", "init", "--initial-branch", "main", cwd=folder)
        run("git", "add", "--all", cwd=folder)
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "All", cwd=folder)
        return folder

    def test_the_tarball_works_from_any_folder(self):
        prefix = self.scratch / "a folder with spaces"
        prefix.mkdir()
        run("tar", "-xf", self.pack("TGZ", "*.tar.gz"), "-C", prefix, "--strip-components", "1")
        self.expect_self_contained(prefix)
        self.expect_round_trip(prefix / "bin/reprise")

    def test_the_deb_needs_only_libc(self):
        package = self.pack("DEB", "*.deb")
        self.assertRegex(run("dpkg-deb", "--field", package, "Depends"), r"^libc6 \(>= [\d.]+\)\n$")
        run("dpkg-deb", "--extract", package, self.scratch / "root")
        self.expect_self_contained(self.scratch / "root/usr")
        self.expect_round_trip(self.scratch / "root/usr/bin/reprise")

    def test_find_package_finds_an_installation_that_was_moved(self):
        run("cmake", "--install", BUILD, "--prefix", self.scratch / "first")
        prefix = (self.scratch / "first").rename(self.scratch / "second")
        folder = self.scratch / "examples"
        run(
            "cmake",
            "-S",
            prefix / "share/doc/reprise/docs/examples",
            "-B",
            folder,
            f"-DCMAKE_PREFIX_PATH={prefix}",
            "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror",
            **self.toolchain,
        )
        run("cmake", "--build", folder)
        self.expect_examples_to_work(prefix / "bin/reprise", folder)

    def test_fetch_content_builds_it_from_a_git_url(self):
        """The one build serves the stress test under ThreadSanitizer too, which saves compiling all again."""
        project = self.scratch / "project"
        shutil.copytree(ROOT / "docs/examples", project)
        (project / "CMakeLists.txt").write_text(f"""
            cmake_minimum_required(VERSION 3.22)
            project(user LANGUAGES CXX)
            include(FetchContent)
            FetchContent_Declare(reprise GIT_REPOSITORY file://{self.repository()} GIT_TAG main)
            FetchContent_MakeAvailable(reprise)
            find_package(GTest REQUIRED)
            add_library(my_observer MODULE stray_pointers.cpp)
            target_link_libraries(my_observer PRIVATE reprise::observer)
            set_target_properties(my_observer PROPERTIES OUTPUT_NAME stray_pointers)
            add_executable(my_test capture_test.cpp)
            target_link_libraries(my_test PRIVATE reprise::reprise GTest::gtest_main)
            set_target_properties(my_test PROPERTIES OUTPUT_NAME capture_test)
        """)
        folder = project / "build"
        built = folder / "_deps/reprise-build"
        # Reports then have no callers. `tools/stress --threads` makes a build that has them.
        quick = "-DCMAKE_CXX_FLAGS=--param=tsan-instrument-func-entry-exit=0"
        options = ["-DREPRISE_ARCHITECTURES=90", "-DREPRISE_SANITIZERS=thread", quick]
        run("cmake", "-S", project, "-B", folder, *options, **self.toolchain)
        self.assertFalse((built / "tests").exists())
        run("cmake", folder, "-DREPRISE_BUILD_TESTS=ON", **self.toolchain)
        run("cmake", "--build", folder, "--target", "my_observer", "my_test", "idling", "stress", **self.toolchain)
        run(ROOT / "tools/stress", "--threads", "10", REPRISE_BUILD=built)

        sanitizer = run("c++", "-print-file-name=libtsan.so").strip()
        self.under = ["setarch", "--addr-no-randomize", "env", f"LD_PRELOAD={sanitizer}"]
        self.under += [f"LD_LIBRARY_PATH={built}/test/standin", "STANDIN_FIRST_ADDRESS=0x1000000000"]
        self.expect_examples_to_work(built / "bin/reprise", folder)

    def test_pip_installs_the_command_and_the_module_from_a_git_url(self):
        prefix = self.scratch / "environment"
        run(sys.executable, "-m", "venv", prefix)
        repository = self.repository()
        run(
            prefix / "bin/pip",
            "install",
            "--no-cache-dir",
            f"--config-settings=cmake.define.CMAKE_CXX_COMPILER_LAUNCHER={ROOT}/tests/packages/reuse_objects",
            "--config-settings=cmake.define.REPRISE_ARCHITECTURES=90",
            "--no-compile",
            f"git+file://{repository}",
            *("pytest>=9", "pytest-xdist", "pandas"),
            TMPDIR=self.scratch,
            **self.toolchain,
        )
        shutil.rmtree(repository)
        self.expect_self_contained(prefix)
        self.expect_round_trip(prefix / "bin/reprise")
        self.use(prefix / "bin/python", ROOT / "tests/packages/test_module.py")
        tests = [ROOT / f"tests/packages/test_{name}.py" for name in ("plugin", "commands", "manual")]
        options = ["-p", "no:cacheprovider", "-n", "2", "--basetemp", self.scratch / "pytest"]
        # They start Python a hundred times, which should compile pytest only once.
        bytecode = {"PYTHONPYCACHEPREFIX": self.scratch / "bytecode", "PYTHONDONTWRITEBYTECODE": ""}
        print(run(prefix / "bin/pytest", *options, *tests, cwd=self.work, **bytecode))


if __name__ == "__main__":
    unittest.main()
