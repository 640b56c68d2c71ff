"""A command's result."""

import html
from pathlib import Path
from typing import Any

PATHS = {
    "quantized",
    "pte",
    "onnx",
    "bin",
    "svg",
    "recipe",
    "bundle",
    "file",
    "report_html",
    "report_json",
    "frontier_plot",
}


class Result:
    """The fields of a command's `--json`, as attributes or by key. Its repr is what the command prints, and a notebook
    shows its report."""

    quantized: Path
    pte: Path
    onnx: Path
    report_html: Path
    sqnr_db: dict[str, float]
    latency_ms: dict[str, Any]
    warnings: list[str]

    def __init__(self, fields: dict[str, Any], summary: str) -> None:
        self._fields = {name: Path(value) if name in PATHS else value for name, value in fields.items()}
        self._summary = summary.rstrip()
        # Now, as the next command may write another report to the same place.
        report = self._fields.get("report_html")
        self._report = report.read_text("utf-8", "replace") if report else None

    def __getattr__(self, name: str) -> Any:
        fields = vars(self).get("_fields", {})
        if name not in fields:
            raise AttributeError(f"this result has no {name}; it has {', '.join(fields)}")
        return fields[name]

    def __getitem__(self, name: str) -> Any:
        return self._fields[name]

    def __dir__(self) -> list[str]:
        return [*self._fields, "to_dict"]

    def to_dict(self) -> dict[str, Any]:
        """All fields."""
        return dict(self._fields)

    def __repr__(self) -> str:
        return self._summary

    def _repr_html_(self) -> str:
        summary = f"<pre>{html.escape(self._summary)}</pre>"
        if self._report is None:
            return summary
        # A frame keeps the report's styles out of the notebook.
        return f'{summary}<iframe srcdoc="{html.escape(self._report)}" width="100%" height="600"></iframe>'
