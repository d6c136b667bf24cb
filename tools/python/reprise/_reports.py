"""The commands' JSON, as objects."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ._display import Row, as_html, as_text

Json = dict[str, Any]


class Line(NamedTuple):
    file: str
    line: int
    function: str = ""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def _line(json: Json | None) -> Line | None:
    return Line(json["file"], json["line"], json.get("function", "")) if json else None


def _index(json: Json) -> tuple[int, ...] | None:
    return None if json.get("index") is None else tuple(json["index"])


def _tensor(json: Json) -> str | None:
    if not (tensor := json.get("tensor")) or tensor["dtype"] is None:
        return None
    return f"{tensor['name'] or ''} {tensor['dtype']}{tensor['shape']}".strip()


@dataclass(frozen=True)
class Difference:
    """In one buffer. The values are None where only hashes were compared."""

    argument: int | None
    tensor: str | None  # such as "blocks.0.qkv.weight f32[384, 128]"
    index: tuple[int, ...] | None  # of the first element that differs
    element: int | None  # the same, counted from the argument's pointer
    expected: str | None
    actual: str | None
    count: int | None  # of elements
    max_abs: float | None
    max_rel: float | None
    max_ulp: int | None
    standing: str  # "ignored", "close", "noise", "undecided" or "beyond"

    @classmethod
    def _of(cls, json: Json) -> Difference:
        names = ("element", "expected", "actual", "count", "max_abs", "max_rel", "max_ulp")
        values = {name: json.get("values", {}).get(name) for name in names}
        return cls(json["argument"], _tensor(json), _index(json), standing=json["standing"], **values)

    def __str__(self) -> str:
        buffer = self.tensor or ("memory" if self.argument is None else f"argument {self.argument}")
        if self.expected is None:
            return f"{buffer} differs"
        place = f"element {self.element}" if self.index is None else list(self.index)
        return f"{buffer} at {place}: expected {self.expected}, actual {self.actual}; {self.count} differ"


@dataclass(frozen=True)
class Work:
    """A launch, or a copy, which has no id and has the driver's call as its kernel."""

    id: str | None
    kernel: str
    line: Line | None
    operator: str | None
    module: str | None
    json: Json = field(repr=False, compare=False)

    @staticmethod
    def _fields(json: Json) -> tuple[str | None, str, Line | None, str | None, str | None, Json]:
        kernel = json.get("kernel") or json.get("call") or ""
        return json.get("id"), kernel, _line(json.get("python")), json.get("operator"), json.get("module"), json

    def _row(self) -> Row:
        name = self.json.get("short_name") or self.kernel
        return {"id": self.id, "kernel": name, "line": self.line and str(self.line), "module": self.module}


@dataclass(frozen=True)
class ComparedLaunch(Work):
    verdict: str  # as the command spells it, such as "exact" or "different"
    reason: str | None
    differences: list[Difference]

    @classmethod
    def _of(cls, json: Json) -> ComparedLaunch:
        differences = list(map(Difference._of, json.get("differences", ())))
        return cls(*cls._fields(json), json.get("verdict") or json["outcome"], json["reason"], differences)

    def _row(self) -> Row:
        details = "\n".join(filter(None, [self.reason, *map(str, self.differences)]))
        return super()._row() | {"verdict": self.verdict, "details": details}


@dataclass(frozen=True)
class Finding(Work):
    kind: str  # such as "out-of-bounds" or "race"
    source: Line | None  # in the kernel
    tensor: str | None
    index: tuple[int, ...] | None
    details: list[str]
    occurrences: int

    @classmethod
    def _of(cls, json: Json) -> Finding:
        place = (_line(json["source"]), _tensor(json), _index(json))
        return cls(*cls._fields(json), json["kind"], *place, json["details"], json["occurrences"])

    def _row(self) -> Row:
        source = self.source and str(self.source)
        return {"kind": self.kind} | super()._row() | {"source": source, "details": "\n".join(self.details)}


@dataclass(frozen=True)
class Step(Work):
    """An element, and the work that wrote it."""

    source: Line | None
    tensor: str | None
    index: tuple[int, ...] | None
    element: str
    value: str
    inputs: list[str]

    @classmethod
    def _of(cls, json: Json) -> Step:
        place = (_line(json["source"]), _tensor(json), _index(json))
        return cls(*cls._fields(json), *place, json["element"], json["value"], json["inputs"])

    def _row(self) -> Row:
        return super()._row() | {"element": self.element, "value": self.value, "inputs": "\n".join(self.inputs)}


class Report:
    """It is true only if it holds, so `assert report` passes nothing that was not checked."""

    def __init__(self, status: int, json: Json, messages: str) -> None:
        self.status = status  # the command's: 0 holds, 1 a finding, 3 inconclusive
        self.json = json
        self.summary: dict[str, int] = json.get("summary", {})
        self.notes: list[str] = [*json.get("not_compared", ()), *json.get("not_checked", ()), *messages.splitlines()]

    @property
    def holds(self) -> bool:
        return self.status == 0

    def __bool__(self) -> bool:
        return self.holds

    def _title(self) -> list[str]:
        counts = ", ".join(f"{name} {count}" for name, count in self.summary.items() if count)
        return [{0: "holds", 1: "fails", 3: "inconclusive"}[self.status] + (counts and f": {counts}"), *self.notes]

    def _rows(self) -> list[Row]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self._title(), self._rows())

    def _repr_html_(self) -> str:
        return as_html(self._title(), self._rows())


class Comparison(Report):
    def __init__(self, status: int, json: Json, messages: str) -> None:
        super().__init__(status, json, messages)
        self.launches: list[ComparedLaunch] = list(map(ComparedLaunch._of, json["launches"]))

    def _rows(self) -> list[Row]:
        return [launch._row() for launch in self.launches if launch.verdict != "exact"]


class DiffReport(Comparison):
    """Its launches are those that are not equal."""

    def __init__(self, status: int, json: Json, messages: str) -> None:
        super().__init__(status, json, messages)
        self.notes += [one["reason"] for one in json["copies_and_order"]]
        first = json["first_divergence"]
        self.first_divergence: ComparedLaunch | None = first and ComparedLaunch._of(first)


class CheckReport(Report):
    def __init__(self, status: int, json: Json, messages: str) -> None:
        super().__init__(status, json, messages)
        self.findings: list[Finding] = list(map(Finding._of, json["findings"]))
        self.undecided: list[Finding] = list(map(Finding._of, json["undecided"]))
        self.notes += [f"{one['launches']} not checked in full: {one['reason']}" for one in json["incomplete"]]

    def _rows(self) -> list[Row]:
        undecided = [one._row() | {"kind": f"{one.kind} (undecided)"} for one in self.undecided]
        return [one._row() for one in self.findings] + undecided


class Chain(Report):
    """It holds if it gets to the value's origin. The latest writer comes first."""

    def __init__(self, status: int, json: Json, messages: str) -> None:
        super().__init__(status, json, messages)
        self.steps: list[Step] = list(map(Step._of, json["chain"]))
        self.end: str = json["end"]

    def _title(self) -> list[str]:
        return [self.end, *self.notes]

    def _rows(self) -> list[Row]:
        return [step._row() for step in self.steps]
