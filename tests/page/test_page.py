"""Tests the page of `--html` in headless Chromium."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

import reports
from browser import Browser

SKIPPED = 77
# Only marks have colour in the plot. This reads a copy, because Chromium warns of repeated reads from one canvas.
COLOURFULNESS_UNDER_NODE = """{
  const { offsetLeft: x, offsetTop: y, offsetWidth: size } = node;
  const copy = new OffscreenCanvas(size, size).getContext("2d");
  copy.drawImage(document.getElementById("plot"), -x, -y);
  const { data } = copy.getImageData(0, 0, size, size);
  return Math.max(...data.map((red, n) => (n % 4 === 0 && data[n + 3] > 128 ? Math.abs(red - data[n + 2]) : 0)));
}"""


def setUpModule():
    global browser, scratch
    directory = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    unittest.addModuleCleanup(directory.cleanup)
    scratch = Path(directory.name)
    browser = Browser(scratch)
    unittest.addModuleCleanup(browser.close)


class PageTest(unittest.TestCase):
    """Every page that a test opens must leave the console empty and ask for nothing but itself."""

    opened = None

    def open_file(self, path, **window):
        """Opens a finished page, such as one that the command wrote."""
        self.assert_quiet()
        self.opened = Path(path).resolve()
        browser.open(self.opened, **window)

    def open_data(self, data, **window):
        path = scratch / "page.html"
        path.write_text(reports.page(data), "utf-8")
        self.open_file(path, **window)

    def tearDown(self):
        self.assert_quiet()

    def assert_quiet(self):
        if self.opened:
            self.assertEqual(browser.console(), [])
            self.assertEqual(browser.requests(), [self.opened.as_uri()])

    def listed(self):
        return browser.texts("#rows .row > :first-child")

    def selected(self):
        return browser.text("#details h2").split()[0]

    def facts(self):
        return dict(zip(browser.texts("#details dt"), browser.texts("#details dd"), strict=True))


class Modules(PageTest):
    def test_each_has_its_largest_error_and_selects_its_launches(self):
        def differing(number, module, error):
            differences = [reports.difference(max_abs=error) | {"index": [5, 17]}]
            return reports.launch(number, "different", "fail", module=module, differences=differences)

        launches = [reports.launch(0, module="emb"), differing(1, "h.1.<b>", 0.25), differing(2, "h.10", 4)]
        self.open_data(reports.report([*launches, reports.launch(3)]))
        self.assertEqual(browser.texts(".module button"), ["the model", "emb", "h", "1", "<b>", "10"])
        self.assertEqual(browser.texts(".module .error"), ["4", "", "4", "0.25", "0.25", "4"])
        self.assertTrue(self.facts()["First"].startswith("[5, 17]"))
        browser.click('[data-path="h.1"]')
        self.assertEqual(self.listed(), ["0:1"])
        browser.click('[data-path="h.1"]')
        self.assertEqual(len(self.listed()), 4)


class Verdict(PageTest):
    def test_names_each_exit_status_even_without_launches(self):
        for status, word in enumerate(["Holds", "Finding", "Error", "Inconclusive"]):
            self.open_data(reports.report([], exit_status=status, notes=["one", "two"]))
            self.assertEqual(browser.text("h1"), f"{word} 0 launches")
            self.assertEqual(browser.texts("#notes li"), ["one", "two"])
            self.assertEqual(browser.each("#no-launches, #report", "node.checkVisibility()"), [True, False])

    def test_a_run_without_differences_selects_nothing(self):
        self.open_data(reports.report([reports.launch(0)], exit_status=0))
        self.assertEqual(browser.texts("#details h2"), [])
        browser.click("#row-0")
        self.assertEqual(self.facts(), {"Status": "exact (passed)"})


class MixedRun(PageTest):
    def setUp(self):
        self.open_data(reports.mixed())

    def point(self, row):
        browser.click(f"#row-{row}")
        return browser.centre("#plot-cursor")

    def test_opens_on_the_first_failure(self):
        self.assertEqual(self.selected(), "0:3")
        self.assertEqual(browser.text(".lines"), "a\nb")
        self.assertEqual(self.facts()["First"], "element 8,200: recorded 0.5, replayed 0.50390625")
        self.assertEqual(self.facts()["Largest error"], "0.0195 absolute, 0.039 relative, 5 ULP")

    def test_search(self):
        for query, expected in {
            "1:7": ["1:7"],
            "TILE<128,": ["0:1", "0:4", "1:7"],
            "fault": ["0:4"],
            "aten::linear": ["0:3"],
            "collective": ["0:2"],
            "mismatch softmax": ["0:5"],
            ".*": [],
        }.items():
            browser.fill("#search", query)
            self.assertEqual(self.listed(), expected, query)
            self.assertEqual(browser.text("#match-count"), f"{len(expected)} of 8 launches")

    def test_filters_combine(self):
        browser.fill("#level", "pass")
        self.assertEqual(self.listed(), ["0:0", "0:1", "1:7"])
        browser.fill("#process", "0")
        self.assertEqual(self.listed(), ["0:0", "0:1"])
        browser.fill("#search", "gemm")
        self.assertEqual(self.listed(), ["0:1"])

    def test_every_launch_is_drawn_and_can_be_clicked_in_the_plot(self):
        ids = self.listed()
        points = [self.point(row) for row in range(len(ids))]
        for launch_id, point in zip(ids, points, strict=True):
            browser.click_at(*point)
            self.assertEqual(self.selected(), launch_id)
            self.assertEqual(browser.text("[aria-selected=true] > :first-child"), launch_id)
            (colourfulness,) = browser.each("#plot-cursor", COLOURFULNESS_UNDER_NODE)
            self.assertGreater(colourfulness, 50, f"{launch_id} has no mark")

    def test_plot_orders_bands_and_errors(self):
        exact, close, skipped, mismatch, fault, hashes, nan = (self.point(row)[1] for row in range(7))
        self.assertTrue(nan < fault == hashes < mismatch < close < exact < skipped)
        browser.fill("#metric", "max_rel")
        self.assertLess(self.point(1)[1], self.point(3)[1])
        self.assertEqual(browser.text("#row-1 > :last-child"), "0.5")

    def test_keyboard(self):
        browser.each("#search", "node.focus()")
        for key, expected in [("Enter", "0:0"), ("ArrowDown", "0:1"), ("End", "1:7"), ("Home", "0:0")]:
            browser.press(key)
            self.assertEqual(self.selected(), expected)
        browser.each("#metric", "node.focus()")
        browser.press("Tab")
        browser.press("ArrowRight")
        self.assertEqual(self.selected(), "0:1")

    def test_steps_between_failures(self):
        self.assertEqual(browser.each("button", "node.disabled"), [True, False])
        browser.click("#next-failure")
        self.assertEqual(self.selected(), "0:4")
        browser.click("#previous-failure")
        self.assertEqual(self.selected(), "0:3")

    def test_map_and_histogram(self):
        heights = "Math.round(parseFloat(node.firstElementChild?.style.height ?? 0))"
        self.assertEqual(browser.each(".map .bin", heights), [0, 0, 100, 0, 25, 0, 0, 0])
        self.assertIn("bytes 16,384 to 24,575: 8 elements", browser.text(".map .readout"))
        self.assertEqual(browser.each(".histogram .bin", heights)[:5], [0, 50, 17, 100, 0])
        self.assertIn("4 to 7 ULP: 6 elements", browser.text(".histogram .readout"))
        browser.each(".histogram .bars", "node.focus()")
        browser.press("Home")
        browser.press("ArrowRight")
        self.assertIn(" 1 ULP: 3 elements", browser.text(".histogram .readout"))

    def test_hashes_and_nans_have_a_map_and_no_histogram(self):
        browser.click("#row-5")
        self.assertEqual(browser.each("figure", "node.className"), ["map"])
        self.assertIn("64 KiB of chunks", browser.text(".map .readout"))
        browser.click("#row-6")
        self.assertEqual(browser.each("figure", "node.className"), ["map"])
        self.assertEqual(self.facts()["New"], "10 NaN")
        self.assertNotIn("Largest error", self.facts())


class Extremes(PageTest):
    def test_hostile_text_stays_text_and_fits_a_narrow_window(self):
        text = "</script><script>ran=1</script><img src=x onerror='ran=1'><!--<script>&amp;\"/*DATA*/" + "T" * 3000
        self.open_data(reports.with_text_everywhere(text), width=360, scheme="dark")
        for selector in ("#headline", "#command", "#notes li", ".kernel-name", ".lines", "summary b"):
            self.assertEqual(browser.text(selector), text, selector)
        self.assertEqual([self.facts()["Reason"], self.facts()["Ranges"]], [text, text])
        self.assertEqual(browser.text("#row-0 > :nth-child(3)"), text + text)
        self.assertEqual(browser.each("script, img", "node.localName"), ["script", "script"])
        self.assertIsNone(browser.evaluate("window.ran"))
        self.assertEqual(browser.each("html", "node.scrollWidth - node.clientWidth"), [0])

    def test_hundreds_of_buffers_are_drawn_on_demand(self):
        widest = reports.difference(max_abs=1.7e308, max_ulp=2**64 - 1, histogram=[0] * 64 + [1])
        self.open_data(reports.report([reports.launch(0, "mismatch", "fail", differences=[widest] * 300)]))
        self.assertEqual(len(browser.texts(".map")), 3)
        browser.click(".difference:last-child summary")
        readout = browser.text(".difference:last-child .histogram .readout")
        self.assertIn(f"{2**63:,} to {2**64 - 1:,} ULP", readout)

    def assert_last_row_is_reached(self, last_id):
        browser.each("#scroller", "node.scrollTop = node.scrollHeight")
        browser.settle()
        x, _ = browser.centre("#scroller")
        (bottom,) = browser.each("#scroller", "node.getBoundingClientRect().bottom")
        browser.click_at(x, bottom - 10)
        self.assertEqual(self.selected(), last_id)
        self.assertLess(browser.evaluate("document.querySelectorAll('*').length"), 1000)

    def test_100_000_launches(self):
        self.open_data(reports.long_run(100_000))
        self.assertEqual(self.selected(), "0:50000")
        self.assertIn("0:50000", self.listed())
        self.assert_last_row_is_reached("0:99999")
        browser.fill("#search", "0:77777")
        self.assertEqual(self.listed(), ["0:77777"])

    def test_a_table_taller_than_an_element_may_be(self):
        self.open_data(reports.report([reports.launch(n) for n in range(300_000)]))
        self.assert_last_row_is_reached("0:299999")


class RealCommand(PageTest):
    """The files that `reprise` writes, from the build in REPRISE_BUILD and on its stand-in driver."""

    MARKUP = '</script><img src=x onerror=alert(1)>]]>&amp;<!--/*SCRIPT*/"'

    def reprise(self, *words):
        build = Path(os.environ["REPRISE_BUILD"])
        environment = {**os.environ, "LD_LIBRARY_PATH": build / "test/standin", "PATH": build / "test"}
        command = [build / "bin/reprise", *words]
        return subprocess.run(command, cwd=scratch, env=environment, capture_output=True).returncode

    def test_a_finding_is_shown_and_the_users_text_stays_text(self):
        steps = ["upload", "count", f"push={self.MARKUP}", b"push=\xff\x01\xef\xbf\xbf", "axpy", "copy"]
        for build in ["first", "second"]:
            self.assertEqual(self.reprise("record", "-o", build, "pipeline", build, *steps), 0)
        pattern = f"count|axpy|copy|{self.MARKUP.replace(']]', '')}"
        files = ["--html", "diff.html", "--junit", "diff.xml"]
        self.assertEqual(self.reprise("diff", "first", "second", "--kernel", pattern, *files), 1)

        self.open_file(scratch / "diff.html")
        self.assertEqual(browser.text("#verdict"), "Finding")
        self.assertIn(pattern, browser.text("#command"))
        self.assertEqual(self.listed(), ["0:0", "0:1", "0:2"])
        self.assertEqual(self.selected(), "0:1")
        self.assertIn(self.MARKUP, self.facts()["Ranges"])
        self.assertEqual(self.facts()["First"], "element 12,345: first run 1.0526316, second run 1.0526317")
        self.assertEqual(len(browser.texts("#details figure")), 2)

        suite = ElementTree.parse(scratch / "diff.xml").find("testsuite")
        self.assertIn(pattern, suite.find("properties/property").get("value"))
        self.assertIn(self.MARKUP, suite.find("testcase/failure").text)
        self.assertEqual(len(suite.findall("testcase")), int(suite.get("tests")))

    def test_an_error_is_shown(self):
        self.assertEqual(self.reprise("replay", "missing", "--html", "error.html"), 2)
        self.open_file(scratch / "error.html")
        self.assertEqual(browser.text("#verdict"), "Error")
        self.assertIn("missing", browser.text("#headline"))


if __name__ == "__main__":
    if not shutil.which("chromium"):
        print("skipped: the page's test needs chromium on PATH (apt-get install chromium)")
        sys.exit(SKIPPED)
    unittest.main()
