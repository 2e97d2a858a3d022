"""Count the laws that the default fit recovers. From examples/: python -m benchmarks.recovery"""

import argparse
import itertools
import json
import signal
import time
from pathlib import Path

import numpy as np

from .cases import FIRST_SEED, make_case, plan, seeds
from .flaws import FLAWS
from .laws import KINDS
from .verdicts import Verdict, describe_truth, fit, judge

FLAWED_KINDS = [name for name, kind in KINDS.items() if kind.group == "flawed"]
UNMENDABLE = {"reversed", "log_times", *FLAWED_KINDS} - {"immobile"}


def group(setup):
    """Return "plain" or "wide" where the right law is expected, and else "hard" or "beyond"."""
    if setup.flaw in UNMENDABLE:
        return "beyond"
    if setup.n_frames < 9 or setup.noise > 0.05:
        return "hard"
    return "plain" if KINDS[setup.kind].group == "plain" else "wide"


ROWS = {
    "Plain, 9+ frames, noise to 5%": lambda p: group(p) == "plain",
    "  of these, with no flaw": lambda p: group(p) == "plain" and p.flaw == "none",
    "Wider, 9+ frames, noise to 5%": lambda p: group(p) == "wide",
    "  of those, with no flaw": lambda p: group(p) == "wide" and p.flaw == "none",
    "Fewer frames or more noise": lambda p: group(p) == "hard",
    "Beyond the model": lambda p: group(p) == "beyond",
    "All": lambda p: True,
}


def out_of_time(*_):
    raise TimeoutError("the fit ran out of time")


def run(case, limit):
    """Return the verdict on a case and the CPU seconds of its fit, which `limit` cuts short."""
    signal.signal(signal.SIGPROF, out_of_time)
    start = time.process_time()
    try:
        signal.setitimer(signal.ITIMER_PROF, limit)
        model, caught = fit(case)
    except Exception as error:
        return Verdict("error", False, np.inf, repr(error), []), time.process_time() - start
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    seconds = time.process_time() - start
    return judge(case, model, caught), seconds


def describe(case, verdict, seconds):
    setup = case.plan
    return " | ".join(
        [
            f"{'FALSE ALARM' if verdict.false_alarm else verdict.outcome.upper()} {group(setup)}",
            f"{setup.kind} {setup.seed} {case.u.shape} {setup.edges}"
            + " five-point" * setup.five_point,
            f"noise {setup.noise:.1%} {case.noise_kind}, flaw {setup.flaw}, {seconds:.1f} s",
            f"truth {describe_truth(case)}",
            f"found {verdict.found}",
            *verdict.warnings,
        ]
    )


def print_table(results, rows):
    print(
        "\nCases | n | right | wrong, warned | silent | errors | false alarms | median s | most s"
    )
    for title, belongs in rows.items():
        if chosen := [result for setup, result in results.items() if belongs(setup)]:
            verdicts, seconds = zip(*chosen, strict=True)
            outcomes = [verdict.outcome for verdict in verdicts]
            counts = [
                (outcomes.count(o), len(chosen)) for o in ("right", "warned", "silent", "error")
            ]
            counts.append((sum(verdict.false_alarm for verdict in verdicts), counts[0][0]))
            shares = [f"{count} ({count / max(total, 1):.0%})" for count, total in counts]
            print(
                title,
                len(chosen),
                *shares,
                f"{np.median(seconds):.1f}",
                f"{max(seconds):.1f}",
                sep=" | ",
            )


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--part", choices=FIRST_SEED, default="design", help="report on unseen, and tune on design")
    add("--count", type=int, default=30, help="how many cases to run")
    add("--skip", type=int, default=0, help="how many cases to pass over first")
    add("--kind", nargs="+", choices=KINDS, help="only these kinds of law")
    add("--flaw", nargs="+", choices=["none", *FLAWS, *FLAWED_KINDS], help="only these flaws")
    add("--group", nargs="+", choices=["plain", "wide", "hard", "beyond"], help="only these rows")
    add("--seed", nargs="+", type=int, help="only these seeds")
    add("--limit", type=float, default=60, help="CPU seconds after which a fit is an error")
    add("--log", type=Path, help="a file of results to add to; its cases are not fitted again")
    add("--by", choices=["kind", "flaw", "edges"], help="split the table by this as well")
    add("--verbose", action="store_true", help="print the right cases too")
    return parser.parse_args()


def select(options):
    """Return the plans of the cases that were asked for."""
    if options.seed:
        names = itertools.product(options.kind or KINDS, options.seed)
    else:  # bounded, because no case may pass the filters
        names = itertools.islice(seeds(options.part), 50_000)
    plans = (plan(kind, seed) for kind, seed in names if kind in (options.kind or KINDS))
    wanted = (
        setup
        for setup in plans
        if (not options.flaw or setup.flaw in options.flaw)
        and (not options.group or group(setup) in options.group)
    )
    return itertools.islice(wanted, options.skip, options.skip + options.count)


def main():
    options, logged, results = arguments(), {}, {}
    if options.log and options.log.exists():
        for kind, seed, verdict, seconds in map(json.loads, options.log.read_text().splitlines()):
            logged[kind, seed] = Verdict(*verdict), seconds
    for setup in select(options):
        if (name := (setup.kind, setup.seed)) in logged:
            results[setup] = logged[name]
            continue
        case = make_case(*name)
        verdict, seconds = results[setup] = run(case, options.limit)
        if options.verbose or verdict.outcome != "right" or verdict.false_alarm:
            print(describe(case, verdict, seconds), flush=True)
        if options.log:
            with options.log.open("a") as file:
                print(json.dumps([*name, verdict, seconds]), file=file)
    if options.by:
        values = sorted({getattr(setup, options.by) for setup in results})
        print_table(results, {v: lambda p, v=v: getattr(p, options.by) == v for v in values})
    print_table(results, ROWS)


if __name__ == "__main__":
    main()
