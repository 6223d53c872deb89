"""The `score` command, and how its error rates are printed."""

from typing import Annotated, Any

import typer

from pagemill_cli.commands.reading import (
    ACCESS,
    MovedSource,
    exit_on_damage,
    open_results,
    say_left_out,
)
from pagemill_cli.options import Destination, Json, with_options
from pagemill_cli.terminal import console, print_json, say, say_pairs, table

Value = dict[str, Any]
_WORST = 20

TruthPath = Annotated[
    str, typer.Option(metavar="PATH", help="A folder of true texts, or a record file of them.")
]
Against = Annotated[
    str | None, typer.Option(metavar="OTHER_DEST", help="Another model's results to compare with.")
]
TruthField = Annotated[
    str | None,
    typer.Option(
        metavar="F", help="The field with the true text. Default: truth or the like, else text."
    ),
]
IdField = Annotated[
    str | None,
    typer.Option(
        metavar="F", help="The true records' id. Default: the job's, id or url, else position."
    ),
]
Encoding = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The true texts' encoding, where their bytes do not show it."
    ),
]
ShowAll = Annotated[bool, typer.Option("--all", help=f"List every text, not the worst {_WORST}.")]


@with_options(ACCESS)
def score(
    destination: Destination,
    truth: TruthPath,
    against: Against = None,
    truth_field: TruthField = None,
    id_field: IdField = None,
    encoding: Encoding = None,
    source: MovedSource = None,
    show_all: ShowAll = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Measure character and word error rates against true text.

    Example: pagemill score trial-gpu --truth transcripts --against trial-cpu
    """
    from pagemill.reports import scoring

    read = [open_results(place, options, source) for place in (destination, against) if place]
    texts = scoring.Truth(truth, truth_field, id_field or read[0].job.id_field, encoding)
    value = scoring.score(read[0], texts, *read[1:])
    if as_json:
        print_json(value)
    else:
        _say_texts(value, None if show_all else _WORST)
        _say_overall(value)
        if value["calibration"]:
            _say_calibration(value["calibration"])
        if against:
            _say_comparison(value)
    say_left_out(value["truth"]["left_out"])
    say_left_out(value["left_out"])
    if against:
        say_left_out(value["against"]["left_out"], f"In {against}: ")
    exit_on_damage(*read)


def _say_texts(value: Value, most: int | None) -> None:
    def cells(row: Value) -> list[object]:
        name = row["name"] if row["status"] == "done" else f"{row['name']} ({row['status']})"
        before = [_percent((row["before"] or {}).get("cer"))] if value["correction"] else []
        return [name, *before, _percent(row["cer"]), _percent(row["wer"]), row["characters"]]

    def badness(row: Value) -> float:
        return float(row["character_errors"] / max(row["characters"], 1))

    rows = sorted(value["documents"], key=badness, reverse=True)[:most]
    headings = ["Text", *(["CER before"] if value["correction"] else []), "CER", "WER", "Length"]
    console().print(table(headings, map(cells, rows)))
    if hidden := value["scored"] - len(rows):
        say(f"and {hidden:,} better; --all lists them", "dim")


def _say_overall(value: Value) -> None:
    field, failures = value["truth"]["field"], value["with_failures"]
    say(
        f"\n{value['scored']:,} scored"
        + (f" against the field {field!r}" if field else "")
        + (f", {failures:,} with failures" if failures else "")
        + f" ({value['confidence']:.0%} intervals in brackets)",
        "bold",
    )
    pairs = {"overall": _rates(value["overall"])}
    if correction := value["correction"]:
        if correction["after"] == value["overall"]:
            pairs = {}
        pairs |= {when: _rates(correction[when]) for when in ("before", "after")}
        pairs |= {
            "change": _rates(correction["change"], "+"),
            "texts": _moves(correction["change"]),
        }
    say_pairs(pairs)


def _say_calibration(value: Value) -> None:
    say(f"\nConfidence against the truth, for the {value['count']:,} that have one", "bold")
    rows = (
        [
            f"{b['from']:g} to {b['to']:g}",
            b["count"],
            _percent(b["confidence"]),
            _percent(b["right"]),
        ]
        for b in value["bands"]
    )
    console().print(table(["Confidence", "Texts", "Estimated right", "Truly right"], rows))
    bad, good = value["bad"], value["good"]
    pairs = {
        "mean gap": f"{value['mean_gap'] * 100:.2f} percentage points",
        f"bad (CER over {bad['cer_above']:.0%})": _doubted(bad),
        f"good (under {good['cer_below']:.0%})": _doubted(good),
    }
    if (share := value["pairs_in_order"]) is not None:
        pairs["order"] = f"a bad text is less confident than a good one in {share:.0%} of pairs"
    say_pairs(pairs)


def _doubted(texts: Value) -> str:
    return f"{texts['doubted']:,} of {texts['count']:,} doubted"


def _say_comparison(value: Value) -> None:
    comparison, sides = value["comparison"], (value, value["against"])
    rows = [
        ["model", *(side["model"] or "-" for side in sides)],
        *(
            [name.upper(), *(_rate(comparison[side], name) for side in ("this", "other"))]
            for name in ("cer", "wer")
        ),
        ["speed", *(_speed(side["cost"]) for side in sides)],
        ["tokens", *(_tokens(side["cost"]) for side in sides)],
    ]
    say(f"\nOn the {comparison['shared']:,} that both have", "bold")
    console().print(table(["", *(side["destination"] for side in sides)], rows))
    change = comparison["change"]
    say(f"\n{_verdict(change['cer_interval'])}", "bold")
    say_pairs({"first minus second": _rates(change, "+"), "texts in the first": _moves(change)})


def _verdict(interval: list[float] | None) -> str:
    if interval is None or interval[0] <= 0 <= interval[1]:
        return "These texts do not show either to be more accurate."
    return f"The {'first' if interval[1] < 0 else 'second'} is more accurate."


def _percent(rate: float | None, sign: str = "") -> str:
    return "-" if rate is None else f"{rate:{sign}.2%}"


def _rate(figures: Value, name: str, sign: str = "") -> str:
    interval = " to ".join(_percent(end, sign) for end in figures[f"{name}_interval"] or ())
    return _percent(figures[name], sign) + (f" [{interval}]" if interval else "")


def _rates(figures: Value, sign: str = "") -> str:
    return f"CER {_rate(figures, 'cer', sign)}   WER {_rate(figures, 'wer', sign)}"


def _moves(change: Value) -> str:
    return f"{change['better']:,} better, {change['worse']:,} worse, {change['same']:,} the same"


def _speed(cost: Value | None) -> str:
    if not (cost and cost["units_per_second"]):
        return "-"
    return f"{cost['units_per_second']:,.2f} {cost['unit']}s/s over {cost['seconds']:,.0f} s"


def _tokens(cost: Value | None) -> str:
    if not cost:
        return "-"
    given, made = cost["prompt_tokens_per_unit"], cost["completion_tokens_per_unit"]
    return f"{given:,.0f} in and {made:,.0f} out per {cost['unit']}"
