"""The `review` command, which writes an HTML report."""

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
from pagemill_cli.terminal import print_json, say, say_pairs

Output = Annotated[
    str | None,
    typer.Option(metavar="FILE", help="Where to write it. Default: DEST/_pagemill/review.html."),
]
Sample = Annotated[int, typer.Option(min=0, metavar="N", help="How many to draw at random.")]
Limit = Annotated[
    int, typer.Option(min=0, metavar="N", help="The most failed results to show, and doubtful.")
]
Seed = Annotated[int, typer.Option(metavar="N", help="Another seed draws another sample.")]


@with_options(ACCESS)
def review(
    destination: Destination,
    output: Output = None,
    sample: Sample = 30,
    limit: Limit = 50,
    seed: Seed = 0,
    source: MovedSource = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Write an HTML report of failed and doubtful results, and a sample of the rest.

    Example: pagemill review s3://corpus/text --output review.html
    """
    from pagemill.core.environment import Environment
    from pagemill.reports.dashboard.address import note_review
    from pagemill.reports.review import write_review
    from pagemill.runs.summary import counted

    results = open_results(destination, options, source)
    written = write_review(results, output, sample, limit, seed)
    if output is None:
        note_review(Environment().home, results.store.location)
    left_out = results.left_out.to_json()
    if as_json:
        print_json(written.to_json() | {"left_out": left_out})
    else:
        say(f"Wrote {written.location}")
        if written.location.startswith("s3://"):
            say("Download it to open it, or write it here with --output review.html.")
        say_pairs({s.name: f"{len(s.cards):,} of {s.total:,}" for s in written.sections})
    if written.without_image:
        say(
            f"No image for {counted(written.without_image, 'page')}; the report says why.",
            stderr=True,
        )
    say_left_out(left_out)
    exit_on_damage(results)
