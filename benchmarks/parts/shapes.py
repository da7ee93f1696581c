"""What each shape costs at ten times its size. Run as a program, it prints the figures of one shape."""

import argparse

from benchmarks import releases
from benchmarks.lab import result_of, say
from benchmarks.report import Row
from benchmarks.shapes import SHAPES
from tests.support.redis_server import RedisServer

_MB = 1_000_000


def _measure(release, name, size, *measures):
    """Each measure gets a new process, which has freed no memory that it could use again."""
    figures = {}
    for measure in measures:
        with RedisServer() as redis:
            figures |= result_of("shape", name, size, measure, release=release, settings=[("redis_url", redis.url)])
    return figures


def _growth(small, large):
    """Return how many times as much the larger size took. A process's memory is too coarse to read below 1 MB."""
    return {one: large[one] / max(small[one], _MB if one == "process" else 0) for one in ("cpu", "redis", "process")}


def _described(cost):
    return (
        f"{cost['cpu']:.2f} s of CPU, {cost['commands']:,} commands, {cost['redis'] / _MB:.1f} MB in Redis, "
        f"{cost['process'] / _MB:.0f} MB in the process"
    )


def shapes(lab):
    for name, shape in SHAPES.items():
        few = lab.sized(shape.size, least=10)
        say(f"{shape.title}: {few:,} and {10 * few:,}")
        small, large = (_measure(releases.current(), name, size, "cost") for size in (few, 10 * few))
        title = f"{shape.title}, n = {10 * few:,}"
        yield Row(name, title, _described(large), _described(small), max(_growth(small, large).values()), at_most=15)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=SHAPES)
    parser.add_argument("n", type=int, nargs="?")
    parser.add_argument("--previous", action="store_true", help=f"measure {releases.PREVIOUS}, not this checkout")
    options = parser.parse_args()
    release, costs = releases.previous() if options.previous else releases.current(), []
    few = options.n or SHAPES[options.name].size
    for size in (few, 10 * few):
        costs.append(cost := _measure(release, options.name, size, "cost", "wait"))
        print(f"n = {size:,}: {_described(cost)}. An unrelated failure waited {cost['wait']:.2f} s", flush=True)
        for question, work in cost["reads"].items():
            print(f"  {question}: {1000 * work['cpu']:.1f} ms of CPU, {work['commands']:,} commands")
    print("Growth:", ", ".join(f"{name} {times:.1f}x" for name, times in _growth(*costs).items()))


if __name__ == "__main__":
    main()
