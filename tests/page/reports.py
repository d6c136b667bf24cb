"""Made-up data for the page, and the page put together from it as the command does."""

import json
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[2] / "src/report/ci/page"
KERNELS = [
    {"name": "void at::native::fill<float, 4>(float*, int)", "short_name": "fill"},
    {"name": "void cutlass::gemm<cutlass::bfloat16_t, Tile<128, 64>>(Params const&)", "short_name": "gemm"},
    {"name": "softmax(float const*, float*)", "short_name": "softmax"},
]


def page(data):
    script = "".join(path.read_text("utf-8") for path in sorted(SOURCES.glob("*.js")))
    html = (SOURCES / "page.html").read_text("utf-8")
    html = html.replace("/*STYLE*/", (SOURCES / "page.css").read_text("utf-8"), 1)
    html = html.replace("/*SCRIPT*/", script, 1)
    return html.replace("/*DATA*/", json.dumps(data).replace("<", "\\u003c"), 1)


def report(launches, **fields):
    return {
        "title": "reprise replay run.reprise",
        "exit_status": 1,
        "headline": f"{len(launches)} launches",
        "notes": [],
        "sides": ["recorded", "replayed"],
        "kernels": KERNELS,
        "launches": launches,
        **fields,
    }


def launch(number, status="exact", level="pass", process=0, **fields):
    return {"id": f"{process}:{number}", "kernel": number % len(KERNELS), "status": status, "level": level, **fields}


def difference(place="argument 0", **values):
    return {
        "place": place,
        "count": 20,
        "map": {"bin": 8192, "counts": [0, 0, 8, 0, 2, 0, 0, 0]},
        "values": {
            "dtype": "bf16",
            "element_size": 2,
            "certainty": "name",
            "element": 8200,
            "expected": "0.5",
            "actual": "0.50390625",
            "count": 10,
            "beyond_tolerance": 3,
            "max_abs": 0.0195,
            "max_rel": 0.039,
            "max_ulp": 5,
            "new_nan": 0,
            "new_inf": 0,
            "histogram": [0, 3, 1, 6],
            **values,
        },
    }


def mixed():
    """One launch of each kind that the page treats differently."""
    hashes_only = {"place": "allocation 7", "count": 65536, "map": {"bin": 65536, "counts": [0, 65536, 0]}}
    only_nan = difference(max_abs=0, max_rel=0, max_ulp=0, new_nan=10, actual="nan", histogram=[])
    launches = [
        launch(0),
        launch(1, "close", differences=[difference(max_abs=1e-6, max_rel=0.5, max_ulp=1)]),
        launch(2, "skipped", "open", reason="it is a collective"),
        launch(3, "mismatch", "fail", ranges=["step 1", "aten::linear"], differences=[difference()], lines=["a", "b"]),
        launch(4, "fault", "fail", reason="illegal address"),
        launch(5, "mismatch", "fail", differences=[hashes_only]),
        launch(6, "mismatch", "fail", differences=[only_nan]),
        launch(7, process=1),
    ]
    return report(launches, notes=["This ran the recorded code."])


def long_run(count):
    """Exact for the first half, and then ever further off."""
    drifting = [
        launch(n, "mismatch", "fail", differences=[difference(max_abs=10 ** (8 * n / count - 10) * (1 + n * n % 97))])
        for n in range(count // 2, count)
    ]
    return report([launch(n) for n in range(count // 2)] + drifting)


def with_text_everywhere(text):
    odd = difference(text, dtype=text, expected=text, actual=text)
    only = launch(0, "mismatch", "fail", reason=text, ranges=[text], lines=[text], differences=[odd])
    kernels = [{"name": text, "short_name": text}]
    return report([only], title=text, headline=text, notes=[text], sides=[text, text], kernels=kernels)
