"""Render saved results as Markdown tables, and their ratios as a chart."""

import argparse
import json
from pathlib import Path


def _figure(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def _ratio(number):
    return f"{number:,.0f}×" if number >= 10 else f"{number:.{1 if number >= 2 else 2}f}×"


def _cost(run):
    if "error" in run:
        return "failed"
    if "over" in run:
        return f"over {run['over']} s"
    seconds = run["seconds"]
    time = f"{_figure(seconds)} s" if seconds >= 1 else f"{_figure(seconds * 1000)} ms"
    return f"{time}, {run['peak_mb']:,} MB"


def _shape(result):
    return f"{result['rows']:,} × {result['columns']:,} {result['data']}"


def ratios(result):
    """Each peer's time over that of our first interface."""
    ours, *others = result["runs"]
    peers = [run for run in others if not run["ours"] and "seconds" in run and "seconds" in ours]
    return {peer["name"]: peer["seconds"] / ours["seconds"] for peer in peers}


def _verdict(result, peer):
    ratio, goal = ratios(result).get(peer), result["goals"].get(peer)
    if ratio is None:
        return "", ""
    return _ratio(ratio), f"{goal:g}×: {'met' if ratio >= goal else 'missed'}" if goal else ""


def summary(result):
    lines = [f"{result['case']}  ({_shape(result)})"]
    for run in result["runs"]:
        ratio, goal = _verdict(result, run["name"])
        name = f"polars_fe {run['name']}" if run["ours"] else run["name"]
        lines.append(
            f"  {name:<22}{_cost(run):>22}{ratio:>9}  {goal}{run.get('error', '')}".rstrip()
        )
    return "\n".join(lines)


def markdown(saved):
    results = saved["results"].values()
    header = ["Work", "Rows × columns", "polars_fe", "Peer", "Peer's cost", "Ratio", "Goal"]
    rows = []
    for result in results:
        ours = "<br>".join(f"{run['name']}: {_cost(run)}" for run in result["runs"] if run["ours"])
        lead = [result["case"], _shape(result), ours]
        peers = [run for run in result["runs"] if not run["ours"]]
        for peer in peers:
            rows.append([*lead, peer["name"], _cost(peer), *_verdict(result, peer["name"])])
            lead = [""] * 3
        if not peers:
            rows.append(lead + [""] * 4)
    width = len(header) if any(result["goals"] for result in results) else len(header) - 1
    table = [f"| {' | '.join(row[:width])} |" for row in (header, ["---"] * width, *rows)]
    note = (
        f"`{saved['command']}` on {saved['machine']}. A cost is the best time, and the peak memory "
        "of the whole process with its input. A ratio is the peer's time over our first one."
    )
    return "\n".join([note, "", *table])


_SIZES = {
    "row": "One row",
    "10k": "10,000 rows",
    "2m": "The usual size",
    "40m": "40M rows",
    "wide": "5,000 columns",
}
_INTERFACES = {"fitted": "Fitted", "eager": "Eager", "lazy": "Lazy", "parquet": "Parquet"}


def _fastest_peer(result):
    """Its name and ratio. A peer that was stopped gives only a bound."""
    ours, peers = result["runs"][0], ratios(result)
    stopped = [run for run in result["runs"] if not run["ours"] and "over" in run]
    if peers:
        fastest = min(peers, key=peers.get)
        return fastest, _ratio(peers[fastest])
    if stopped and "seconds" in ours:
        return stopped[0]["name"], f">{_ratio(stopped[0]['over'] / ours['seconds'])}"
    return "", ""


def _line(result):
    times = {
        run["name"]: _figure(run["seconds"] * 1000) if "seconds" in run else _cost(run)
        for run in result["runs"]
        if run["ours"]
    }
    ours = [times.get(name, "") for name in _INTERFACES]
    # A way of its own, such as `to_sparse`, is a fitted one.
    ours[0] = ours[0] if any(ours) else next(iter(times.values()), "")
    return [result["case"], _shape(result), *ours, *_fastest_peer(result)]


def overview(saved):
    """A table for each size, with a line for each function."""
    times = [f"{name}, ms" for name in _INTERFACES.values()]
    header = ["Work", "Rows × columns", *times, "Fastest peer", "Ratio"]
    sections = []
    for size, title in _SIZES.items():
        results = [each for key, each in saved["results"].items() if key.endswith(f", {size}")]
        rows = [header, ["---"] * len(header), *map(_line, results)]
        table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        sections += [f"## {title}\n\n{table}"] if results else []
    return "\n\n".join(sections)


def chart(results):
    """One bar for each goal, or for the fastest peer of a case that has none."""
    import altair as alt

    bars = []
    for result in results:
        by_peer = ratios(result)
        for peer in result["goals"] or sorted(by_peer, key=by_peer.get)[:1]:
            if ratio := by_peer.get(peer):
                work = f"{result['case']}  vs {peer}"
                work += "" if result["goals"] else f", {_shape(result)}"
                bars.append(
                    {"work": work, "ratio": ratio, "end": max(ratio, 1), "text": _ratio(ratio)}
                )
    bars.sort(key=lambda bar: -bar["ratio"])
    span = [min(bars[-1]["ratio"], 1) / 1.3, bars[0]["end"] * 3]
    ticks = [tick for tick in (0.01, 0.1, 0.5, 1, 2, 5, 10, 100, 1000) if span[0] < tick < span[1]]
    y = alt.Y("work:N", sort=None, title=None, axis=alt.Axis(labelLimit=500, ticks=False))
    x = alt.X(
        "ratio:Q",
        scale=alt.Scale(type="log", domain=span, nice=False),
        axis=alt.Axis(values=ticks, labelExpr="datum.value + '×'"),
        title="The peer's time over ours (log scale): above 1×, polars_fe is faster",
    )
    color = alt.condition("datum.ratio >= 1", alt.value("#2a78b5"), alt.value("#d9772b"))
    base = alt.Chart(alt.Data(values=bars), width=440).encode(y=y)
    labels = base.mark_text(align="left", dx=4).encode(x="end:Q", text="text:N")
    return base.mark_bar().encode(x=x, x2=alt.datum(1), color=color) + labels


def main():
    parser = argparse.ArgumentParser("python -m benches.report", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="results of `python -m benches`")
    parser.add_argument("--chart", type=Path, help="a PNG file for the ratios of the first file")
    parser.add_argument("--overview", action="store_true", help="one line for each function")
    options = parser.parse_args()
    saved = [json.loads(path.read_text()) for path in options.files]
    print("\n\n".join(map(overview if options.overview else markdown, saved)))
    if options.chart:
        chart(saved[0]["results"].values()).save(options.chart, scale_factor=2)


if __name__ == "__main__":
    main()
