"""Times Hogshead and its peers in turn, checks every output, and prints the latest figures of all of them."""

import argparse
import itertools
import signal

import tomli_w

from bench.programs import add_brokers_option, broker, fill_for, measure
from bench.results import SIZES, Results
from bench.workloads import OURS, PROGRAMS, STATE, WORKLOADS, Workload
from harness.kafka import Kafka


def arguments() -> argparse.Namespace:
    names = [workload.name for workload in WORKLOADS]
    parser = argparse.ArgumentParser("tests/benchmark", description=__doc__)
    add = parser.add_argument
    add("--workloads", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    add("--programs", nargs="+", choices=PROGRAMS, default=PROGRAMS)
    add("--sizes", nargs=2, type=int, default=SIZES, metavar=("SMALL", "LARGE"), help="in records")
    add("--rounds", type=int, default=1, help="0 only prints the table")
    add_brokers_option(parser)
    add("--serve", action="store_true", help="fill the topics, write topologies for profiling, and keep the broker up")
    args = parser.parse_args()
    if not 0 < args.sizes[0] < args.sizes[1]:
        parser.error("SMALL must be above 0 and below LARGE")
    return args


def serve(kafka: Kafka, workloads: list[Workload], sizes: list[int]) -> None:
    for workload, size in itertools.product(workloads, sizes):
        records = workload.records(size)
        topology = workload.topology(kafka.brokers, fill_for(kafka, workload, records), "${OUT}")
        file = STATE / f"{workload.name}-{size}.toml"
        file.write_text(tomli_w.dumps(topology))
        print(f"OUT=$(mktemp -d) hogshead run {file} --until-end")
    print(f"Serving on {kafka.brokers} until interrupted.", flush=True)
    signal.pause()


def main() -> None:
    args = arguments()
    workloads = [workload for workload in WORKLOADS if workload.name in args.workloads]
    results = Results(STATE, *args.sizes)
    turns = [(w, program) for w in workloads for program in (OURS, *w.peers) if program in args.programs] * args.rounds
    if turns:
        with broker(args.brokers) as kafka:
            if args.serve:
                serve(kafka, workloads, args.sizes)
            for workload, program in turns:
                small, large = (measure(kafka, workload, program, workload.records(size)) for size in args.sizes)
                results.add(workload, program, small, large)
                seconds = f"{small.cpu_seconds:.2f} s and {large.cpu_seconds:.2f} s of CPU"
                print(f"{workload.name}, {program}: {seconds}, outputs exact", flush=True)
    print(results.table())


if __name__ == "__main__":
    main()
