"""How long the shortest session takes from start to end, beside perf."""

from harness import Daemon, compare, installed, median_ms, report

RUNS = 21


def main() -> None:
    with Daemon() as daemon:
        ours = median_ms(RUNS, daemon.ctl("stat", "--", "true"))
    report("stat -- true", ours, "ms", at_most=50)
    if installed("perf"):
        compare("stat -- true", ours, "perf", median_ms(RUNS, ["perf", "stat", "--", "true"]), "ms")


if __name__ == "__main__":
    main()
