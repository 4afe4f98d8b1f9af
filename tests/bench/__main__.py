"""Measures the extension beside the alternatives, and prints Markdown. Needs an idle machine."""

import argparse
import os
import platform
import re
import signal
import subprocess
import sys
import time
from pathlib import Path
from statistics import mean

from bench import commits, console, cpu, growth, queue, receivers, set_based, update, workers
from bench.lab import BATCH, SETTINGS, Lab
from bench.report import Report
from support.cluster import BIN

SECTIONS = {
    "receivers": receivers.receivers,
    "workers": workers.workers,
    "pgmq": workers.pgmq,
    "verify": set_based.verify,
    "ingest": set_based.ingest,
    "sources": set_based.sources,
    "sizes": set_based.sizes,
    "commit": commits.commit,
    "cpu": cpu.cpu,
    "cpu-sizes": cpu.cpu_by_size,
    "ordered": queue.ordered,
    "tenants": queue.tenants,
    "million": growth.million,
    "backlog": growth.backlog,
    "forgeries": growth.forgeries,
    "import": growth.migrate,
    "update": update.update,
    "console": console.console,
}


def parse_arguments():
    parser = argparse.ArgumentParser(
        prog="bench",
        description=__doc__,
        epilog="\n".join(f"  {name:11}{section.__doc__}" for name, section in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("sections", nargs="*", metavar="section", help="of those below (all)")
    add("--scale", type=float, default=1, help="shrinks the counts for a trial, as in 0.01")
    add("--rounds", type=int, default=7, help="measured rounds of each comparison (%(default)s)")
    add("--seed", type=int, default=1, help="for the bodies and the order (%(default)s)")
    options = parser.parse_args()
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"no section {unknown[0]}: choose from {', '.join(SECTIONS)}")
    if options.scale <= 0 or options.rounds < 1:
        parser.error("--scale and --rounds must be positive")
    return options


def describe(options):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    version = subprocess.check_output([BIN / "pg_config", "--version"], text=True).strip()
    settings = ", ".join(f"`{name} = {value}`" for name, value in SETTINGS.items())
    size = mean(len(body.encode()) for body in Lab(options).charges)
    trial = f" **A trial at scale {options.scale}.**" if options.scale != 1 else ""
    return (
        f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores,"
        f" {memory:.0f} GiB, {platform.system()} {platform.release()};"
        f" load average {os.getloadavg()[0]:.1f} at the start. {version}, on a Unix socket,"
        f" with {settings} unless stated.\n\n"
        f"Events average {size:,.0f} bytes, and a set-based statement takes up to {BATCH:,}."
        f" Figures are the median (least to greatest) of {options.rounds} shuffled rounds.{trial}"
    )


def main():
    options = parse_arguments()
    # Unwinds like an interrupt, which stops the server.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    report = Report()
    report.text(describe(options))
    for name in options.sections or SECTIONS:
        report.text(f"## {SECTIONS[name].__doc__.rstrip('.')}")
        started = time.monotonic()
        with Lab(options) as lab:
            SECTIONS[name](lab, report)
        print(f"({name} took {time.monotonic() - started:.0f} s)", file=sys.stderr)
    report.text(f"## Targets: {len(report.met)} met, {len(report.missed)} missed")
    if report.missed:
        report.text("\n".join(f"- Missed: {name}" for name in report.missed))


if __name__ == "__main__":
    main()
