"""Check bayes_sym on random problems: `python -m benchmarks.fresh_problems --count 3000 --jobs 2`."""

import argparse
import sys
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations

from benchmarks.fresh import joint, judge
from benchmarks.fresh.combined import checks, metamorphic
from benchmarks.fresh.combined.generator import FEATURES
from benchmarks.fresh.outcomes import FAILURE_VERDICTS, VERDICTS, Outcome
from benchmarks.timing import format_table

SUITES = {
    "combined": checks.check_seed,
    "metamorphic": metamorphic.check_seed,
    "basic": judge.check_seed,
    "joint": joint.check_seed,
}


def count_feature_pairs(feature_sets: list[frozenset[str]]) -> dict[tuple[str, str], int]:
    return {pair: sum(features >= set(pair) for features in feature_sets) for pair in combinations(FEATURES, 2)}


def format_report(outcomes: list[Outcome]) -> str:
    groups = defaultdict(list)
    for outcome in sorted(outcomes, key=lambda outcome: outcome.group):
        groups[outcome.group].append(outcome)
    rows = []
    for name, group in [*groups.items(), ("**all**", outcomes)]:
        counts, closed_count = Counter(item.verdict for item in group), sum(item.is_closed_form for item in group)
        rows.append([name, len(group), f"{closed_count / len(group):.0%}", *(counts[verdict] for verdict in VERDICTS)])
    point_counts = Counter(verdict for outcome in outcomes for verdict, _ in outcome.points)
    lines = [
        format_table(["group", "problems", "closed form", *VERDICTS], rows),
        "",
        f"Points: {', '.join(f'{point_counts[verdict]} {verdict}' for verdict in VERDICTS)}.",
        f"Mean CPU time per problem: {sum(outcome.cpu_seconds for outcome in outcomes) / len(outcomes):.2f} s.",
    ]
    if any(outcome.features for outcome in outcomes):
        pair_counts = count_feature_pairs([outcome.features for outcome in outcomes])
        pair = min(pair_counts, key=pair_counts.get)
        lines.append(
            f"Least count over {len(pair_counts)} pairs of features: {pair_counts[pair]} ({' + '.join(pair)})."
        )
    return "\n".join(lines)


def run_seed(options: argparse.Namespace, seed: int) -> Outcome:
    start = time.process_time()
    point_option = {"point_count": options.points} if options.points else {}
    outcome = SUITES[options.suite](seed, timeout=options.timeout, **point_option)
    outcome.cpu_seconds = time.process_time() - start
    if outcome.verdict != "right":
        print(outcome, file=sys.stderr, flush=True)
    return outcome


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, help="run only these seeds")
    parser.add_argument("--suite", choices=SUITES, default="combined")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=200, help="the number of seeds")
    parser.add_argument(
        "--points", type=int, help="sets of values per problem (default: combined 2, metamorphic 1, basic 4)"
    )
    parser.add_argument("--timeout", type=float, default=30, help="seconds after which a call counts as a hang")
    parser.add_argument("--jobs", type=int, default=1, help="the number of worker processes")
    options = parser.parse_args()
    seeds = options.seeds or range(options.start, options.start + options.count)
    with ProcessPoolExecutor(options.jobs) as executor:
        outcomes = list(executor.map(partial(run_seed, options), seeds))
    print(format_report(outcomes))
    return int(any(outcome.verdict in FAILURE_VERDICTS for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
