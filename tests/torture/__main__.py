"""Moves money under faults, then checks that nothing was lost or doubled. Exits with 1 if it was.

The seed fixes the payments, the deliveries, their order and where the server's faults fall.
How the processes interleave is up to the machine.
"""

import argparse
import signal
import sys
import time

from support.editions import EDITION
from torture.run import run

SUMMARY = {
    "sent": ["deliveries", "retries", "redirects", "events", "payments"],
    "payments": ["by transaction", "by job", "by ordered job", "by once"],
    "delivery faults": ["duplicates", "reordered events", "forgeries", "secret rotations"],
    "client faults": ["rollbacks", "failed jobs", "stalled jobs"],
    "carelessness": ["autocommits", "swallowed errors", "stray queries", "refused commits"],
    "lone keys": ["refused keys"],
    "ordered jobs": ["pauses", "current claims", "tied claims", "stale claims"],
    "emitted steps": ["chains", "killed workers", "repeated calls"],
    "receivers": ["answered by serve", "answered by python", "answered by node"],
    "workers": ["handled in python", "handled in node", "killed programs"],
    "server faults": ["killed backends", "immediate stops", "failovers"],
    "errors met": ["broken connections", "serialization failures", "deadlocks", "stale receipts"],
}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="torture", description=__doc__)
    add = parser.add_argument
    add("--deliveries", type=int, default=1_000_000, help="retries are extra (%(default)s)")
    add("--stops", type=int, default=100, help="immediate stops of the server (%(default)s)")
    add("--seed", type=int, default=1, help="(%(default)s)")
    add("--workers", type=int, default=12, help="all but 3 take only ordered jobs (%(default)s)")
    control = parser.add_mutually_exclusive_group().add_argument
    control("--naive", action="store_true", help="a control: a check-then-insert receiver")
    control("--no-confirm", action="store_true", help="a control: option confirm is false")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--failover", action="store_true", help="promote a synchronous standby at each stop")
    add("--pgbouncer", action="store_true", help="connect through PgBouncer in transaction mode")
    add("--programs", action="store_true", help="go through `serve` and both clients")
    options = parser.parse_args()
    if options.deliveries < 1 or options.stops < 0:
        parser.error("--deliveries must be at least 1, and --stops at least 0")
    if options.programs and (options.naive or options.no_confirm):
        parser.error("--programs has no control")
    if not 1 <= options.workers <= 64:
        parser.error("--workers must be from 1 to 64")
    return options


def main():
    options = parse_arguments()
    # Unwinds like an interrupt, which stops the servers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    started = time.monotonic()
    counts, verdict = run(options)

    flags = ("naive", "no_confirm", "failover", "pgbouncer", "programs")
    modes = [flag.replace("_", " ") for flag in flags if getattr(options, flag)]
    print(f"torture ({', '.join([f'{EDITION} edition', *modes, f'seed {options.seed}'])})")
    for heading, names in SUMMARY.items():
        if any(counts[name] for name in names):
            print(f"  {heading + ':':17}" + ", ".join(f"{counts[n]:,} {n}" for n in names))
    wrongs = {rule: len(offenders) for rule, offenders in verdict.items()}
    wrongs["forgeries let in"] = counts["forgeries let in"]
    for rule, offenders in verdict.items():
        if offenders:
            print(f"  first {rule}: {', '.join(map(str, offenders[:3]))}")
    failed = any(wrongs.values())
    print(
        f"{'FAILED' if failed else 'PASSED'} in {time.monotonic() - started:.0f} s:",
        ", ".join(f"{number:,} {rule}" for rule, number in wrongs.items()),
    )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
