"""The `export` command, which writes results in another format."""

from typing import Annotated, Any

import typer

from pagemill.reports.export.formats import FORMATS
from pagemill.runs.summary import counted
from pagemill_cli.commands.reading import (
    ACCESS,
    MovedSource,
    exit_on_damage,
    open_results,
    say_left_out,
)
from pagemill_cli.options import Destination, Json, with_options
from pagemill_cli.terminal import print_json, say

Out = Annotated[str, typer.Argument(metavar="OUT", help="A folder or s3://bucket/prefix.")]
Format = Annotated[str, typer.Option("--format", metavar="|".join(FORMATS), help="What to write.")]
MinConfidence = Annotated[
    float | None,
    typer.Option(min=0, max=1, metavar="X", help="Leave out pages below this, such as 0.95."),
]


def _for_out(description: str) -> Any:
    return typer.Option(help=description, metavar="TEXT", rich_help_panel=ACCESS.title)


@with_options(ACCESS)
def export(
    destination: Destination,
    out: Out,
    format_name: Format = "parquet",
    min_confidence: MinConfidence = None,
    source: MovedSource = None,
    as_json: Json = False,
    out_profile: Annotated[str | None, _for_out("The AWS profile for OUT.")] = None,
    out_role: Annotated[str | None, _for_out("An IAM role to assume for OUT.")] = None,
    out_endpoint: Annotated[str | None, _for_out("OUT's S3 endpoint URL.")] = None,
    out_kms_key: Annotated[str | None, _for_out("The KMS key that encrypts OUT.")] = None,
    **options: Any,
) -> None:
    """Write the results as Parquet, Dolma, pages, passages, searchable PDF, ALTO or ECCO.

    Example: pagemill export out s3://corpus/dataset --format parquet
    """
    from pagemill.reports.export import exporting
    from pagemill.storage import Access

    results = open_results(destination, options, source)
    access = Access(out_profile, out_role, out_endpoint, out_kms_key)
    done = exporting.export(results, out, format_name, access, min_confidence)
    left_out = results.left_out.to_json()
    if as_json:
        print_json(done.to_json() | {"left_out": left_out})
    else:
        rows = counted(done.written.rows, FORMATS[format_name].row)
        amount = f"{rows} in {counted(done.written.files, 'file')}"
        if unchanged := done.written.counts.get("unchanged"):
            written = counted(done.written.files - unchanged, "file")
            say(f"Wrote {written} to {done.location}, and skipped {unchanged:,} as unchanged.")
            say(f"In all: {amount}")
        else:
            say(f"Wrote {amount} to {done.location}")
    if flawed := done.documents.total() - done.documents["done"]:
        say(f"Failures in {counted(flawed, 'document')} have their fallback text.", stderr=True)
    say_left_out(left_out)
    exit_on_damage(results)
