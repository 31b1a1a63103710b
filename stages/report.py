"""Write the page and the DVC plots, and print the table."""

from pathlib import Path

from tallybench.errors import reported
from tallybench.report.dvc_plots import write_dvc_plots
from tallybench.report.page import write_page
from tallybench.report.terminal import print_summary, say
from tallybench.store.formats import read_record
from tallybench.store.run import RunFolder

with reported():
    results = RunFolder(Path("results"))
    summary, page = results.read_summary(), Path("results/report.html")
    write_page(results, read_record(Path("results/mlflow.json"))["run_id"], page)
    write_dvc_plots(summary, Path("results/plots"))
    print_summary(summary)
    say(f"Report: {page}")
