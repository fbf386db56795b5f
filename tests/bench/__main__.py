"""Time whole jobs, case files or random cases, and print the worst first."""

import argparse
import json
from pathlib import Path

from tqdm import tqdm

import restride as rs
from restride.bench import table
from restride.bench.cases import Case
from restride.bench.contenders import INTERFACES, installed_peers
from restride.bench.groups import GROUPS
from restride.bench.measure import measure, measure_job, measure_once
from tests.bench.random_cases import OPS, random_cases


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    add = parser.add_argument
    add("files", nargs="*", type=Path, help="JSON files that map group names to lists of cases")
    add("--jobs", nargs="+", default=[], choices=GROUPS, help="time these groups of whole jobs")
    add("--calls", type=int, default=150, help="for each job and contender")
    add("--only", nargs="+", default=[""], help="run groups or cases whose names contain these")
    add("--random", type=int, default=0, metavar="COUNT", help="draw this many cases")
    add("--seed", type=int, default=0)
    add("--bytes", type=float, nargs=2, default=(1e3, 256e6), metavar=("LEAST", "MOST"))
    add("--ops", nargs="+", default=OPS, help="the operations to draw from")
    add("--interface", choices=INTERFACES, default="numpy")
    add("--peers", nargs="*", help="default: all for NumPy input, else the input's own library")
    add("--threads", type=int, help="for restride and torch")
    add("--engine", default="auto")
    add("--isa", default="host")
    add("--aligned-out", action="store_true", help="start out= on a cache line, unlike NumPy")
    add("--once", action="store_true", help="time only the first call, beside the first peer")
    add("--rounds", type=int, default=3)
    add("--save", type=Path, help="write the measurements to this JSON file")
    return parser.parse_args()


def groups_of(arguments):
    groups = {
        name: [Case.of(fields) for fields in cases]
        for path in arguments.files
        for name, cases in json.loads(path.read_text(encoding="utf-8-sig")).items()
    }
    groups |= {name: GROUPS[name] for name in arguments.jobs}
    if arguments.random:
        drawn = random_cases(arguments.seed, arguments.random, *arguments.bytes, arguments.ops)
        groups[f"random, seed {arguments.seed}"] = list(drawn)
    for name, cases in groups.items():
        chosen = [c for c in cases if any(part in f"{name} {c.name}" for part in arguments.only)]
        if chosen:
            yield name, chosen


def main():
    arguments = parse_arguments()
    interface, peers = arguments.interface, arguments.peers
    if peers is None:
        peers = (
            installed_peers() if interface in ("numpy", "plan") or arguments.jobs else [interface]
        )
    if arguments.threads and "torch" in peers:
        import torch

        torch.set_num_threads(arguments.threads)
    rs.set_threads(arguments.threads)

    saved = {}
    for name, cases in groups_of(arguments):
        with rs.config(engine=arguments.engine, isa=arguments.isa):
            settings = {"rounds": arguments.rounds, "aligned_out": arguments.aligned_out}
            shown = tqdm(cases, name, leave=False, disable=None)
            if name in GROUPS:
                results = [measure_job(job, interface, peers, arguments.calls) for job in shown]
            elif arguments.once:
                results = [m for case in shown if (m := measure_once(case, interface, peers[0]))]
            else:
                results = [
                    m for case in shown if (m := measure(case, interface, peers, **settings))
                ]
        results.sort(key=lambda measured: measured.gain or measured.copy or 0)
        print(f"\n{name}: {table.summary(results)}", table.heading(peers), sep="\n")
        print(*(table.row(measured, peers) for measured in results), sep="\n", flush=True)
        saved[name] = [measured._asdict() for measured in results]
    if arguments.save:
        arguments.save.write_text(json.dumps(saved, indent=1))


if __name__ == "__main__":
    main()
