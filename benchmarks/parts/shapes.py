"""What each shape costs at ten times its size. Run as a program, it prints the figures of one shape."""

import argparse

from benchmarks import playing, releases
from benchmarks.lab import Lab, say
from benchmarks.report import Row
from benchmarks.shapes import LARGE_STORES, LONG_HISTORIES, SHAPES, STREAMS, WIDE_RUNS

_MB = 1_000_000
_MOST_GROWTH = 15
_MOST_GROWTH_OF_A_FIXED_ANSWER = 2
_LONGEST_WAIT_SECONDS = 3


def _growth(small, large):
    """Return how many times as much the larger size took. A process's memory is too coarse to read below 1 MB."""
    return {one: large[one] / max(small[one], _MB if one == "process" else 0) for one in ("cpu", "redis", "process")}


def _work(work):
    return f"{1000 * work['cpu']:,.1f} ms of CPU, {work['commands']:,} commands"


def _cost(cost):
    return (
        f"{cost['cpu']:.2f} s of CPU, {cost['commands']:,} commands, {cost['redis'] / _MB:.1f} MB in Redis, "
        f"{cost['process'] / _MB:.0f} MB in the process"
    )


def _rows(lab, name):
    """Each shape is measured once, however many repeats are asked for."""
    shape, release = SHAPES[name], releases.current()
    few = lab.sized(shape.size, least=10)
    say(f"{shape.title}: {few:,} and {10 * few:,}")
    small, large = (lab.trial(release, playing.cost, name, size) for size in (few, 10 * few))
    growth, beside = _growth(small, large), f"With n = {few:,}: "
    title = f"{shape.title}, n = {10 * few:,}"
    yield Row(
        name, title, _cost(large), beside + _cost(small), max(growth.values()), at_most=_MOST_GROWTH, samples=growth
    )
    most = _MOST_GROWTH if shape.answers_grow else _MOST_GROWTH_OF_A_FIXED_ANSWER
    for question, work in large["reads"].items():
        less = small["reads"][question]
        times = work["cpu"] / less["cpu"]
        yield Row(f"{name} {question}", f"There, {question}", _work(work), beside + _work(less), times, at_most=most)
    if name in LONG_HISTORIES:
        waited = lab.trial(release, playing.wait, name, 10 * few)
        title = "There, the longest wait for an unrelated job's incident"
        yield Row(f"{name} wait", title, f"{waited:.2f} s of CPU", "", waited, "s", at_most=_LONGEST_WAIT_SECONDS)


def shapes(lab):
    for name in LONG_HISTORIES | LARGE_STORES:
        yield from _rows(lab, name)


def wide(lab):
    for name in WIDE_RUNS | STREAMS:
        yield from _rows(lab, name)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=SHAPES)
    parser.add_argument("n", type=int, nargs="?")
    parser.add_argument("--previous", action="store_true", help=f"measure {releases.PREVIOUS}, not this checkout")
    options = parser.parse_args()
    release, lab, costs = releases.previous() if options.previous else releases.current(), Lab(), []
    few = options.n or SHAPES[options.name].size
    for size in (few, 10 * few):
        costs.append(cost := lab.trial(release, playing.cost, options.name, size))
        waited = lab.trial(release, playing.wait, options.name, size)
        print(f"n = {size:,}: {_cost(cost)}. An unrelated failure waited {waited:.2f} s", flush=True)
        for question, work in cost["reads"].items():
            print(f"  {question}: {_work(work)}")
    print("Growth:", ", ".join(f"{name} {times:.1f}x" for name, times in _growth(*costs).items()))


if __name__ == "__main__":
    main()
