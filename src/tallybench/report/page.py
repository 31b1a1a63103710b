"""report.html: one file that works offline."""

from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from tallybench.files import write_bytes
from tallybench.report import wording
from tallybench.report.plot import accuracy_svg, colours


def write_page(summary: wording.Summary, mlflow_run: str | None, path: Path) -> None:
    templates = Environment(
        loader=PackageLoader("tallybench.report", "."), autoescape=True, undefined=StrictUndefined
    )
    drawn = {axis: accuracy_svg(summary, axis) for axis in ("output_tokens", "total_tokens")}
    page = templates.get_template("page.html").render(
        summary=summary,
        wording=wording,
        colours=colours(summary),
        plots={axis: b64encode(svg.encode()).decode() for axis, svg in drawn.items() if svg},
        facts=wording.provenance(summary) | ({"MLflow run": mlflow_run} if mlflow_run else {}),
    )
    write_bytes(path, page.encode())
