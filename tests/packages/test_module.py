"""Tests the installed Python module, in a folder that test_packages.py has filled."""

import copy
import gc
import struct
import subprocess
import sys
import unittest
from importlib import metadata, resources
from pathlib import Path

import numpy as np

import reprise


def recorded(name, *words):
    command = Path(sys.executable).with_name("reprise")
    subprocess.run([command, "record", "--force", "-o", name, *words], check=True, capture_output=True)
    return reprise.Capture(Path(name))


def value_of(bits, exponent_bits, fraction_bits):
    """From the definition of a binary float, for a finite one."""
    exponent, fraction = divmod(bits % (1 << exponent_bits + fraction_bits), 1 << fraction_bits)
    size = (fraction / 2**fraction_bits + (exponent > 0)) * 2.0 ** (max(exponent, 1) + 1 - 2 ** (exponent_bits - 1))
    return -size if bits >> exponent_bits + fraction_bits else size


class Module(unittest.TestCase):
    def test_lists_launches_and_gives_their_buffers(self):
        capture = reprise.Capture("demo.reprise")
        self.assertTrue(capture.is_complete)
        self.assertEqual([launch.id for launch in capture.launches(kernel="smooth")], ["0:2", "0:4"])
        (launch,) = capture.launches(1)
        self.assertEqual((launch.kernel, launch.grid, launch.block), ("normalise", (256, 1, 1), (256, 1, 1)))
        (scale,) = struct.unpack("f", launch.arguments()[1])
        signal = launch.buffer(0)
        del capture, launch
        gc.collect()
        self.assertEqual((signal.dtype, signal.is_written, signal.before().shape), ("f32", True, (65536,)))
        np.testing.assert_array_equal(signal.before(4), [0, 37, 74, 10])
        self.assertEqual(signal.before(2, "uint16").dtype, np.uint16)
        np.testing.assert_array_equal(signal.after(), signal.before() * np.float32(scale))

    def test_widens_every_value_that_numpy_lacks(self):
        steps = [f"count={start}" for start in range(0, 1 << 16, 20480)]
        buffers = [launch.buffer(0) for launch in recorded("a", "./pipeline", "first", *steps).launches()]
        for dtype, exponent_bits, fraction_bits, not_finite in (
            ("bf16", 8, 7, 256),
            ("f8e5m2", 5, 2, 8),
            ("f8e4m3", 4, 3, 2),
        ):
            width = 1 + exponent_bits + fraction_bits
            values = np.concatenate([buffer.after(dtype=dtype)[:: 32 // width] for buffer in buffers])[: 1 << width]
            (finite,) = np.nonzero(np.isfinite(values))
            self.assertEqual((values.dtype, len(values) - len(finite)), (np.float32, not_finite))
            np.testing.assert_array_equal(
                values[finite], [value_of(int(bits), exponent_bits, fraction_bits) for bits in finite]
            )

    def test_errors_name_their_cause(self):
        self.assertRaisesRegex(reprise.Error, "missing", reprise.Capture, "missing")
        (launch,) = recorded("b", "--state", "digest", "./pipeline", "first", "count").launches()
        self.assertRaisesRegex(reprise.Error, "holds no pointer", launch.buffer, 1)
        self.assertRaisesRegex(reprise.Error, "--state full", launch.buffer(0).after)
        self.assertRaisesRegex(reprise.Error, "is not a type", launch.buffer(0).after, dtype="float")
        self.assertRaises(TypeError, copy.deepcopy, launch)

    def test_is_typed_and_has_the_version_of_its_package(self):
        self.assertTrue(resources.files(reprise).joinpath("py.typed").is_file())
        self.assertEqual(reprise.__version__, metadata.version("reprise-cuda"))


if __name__ == "__main__":
    unittest.main()
