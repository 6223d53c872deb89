"""`JobSettings`: all of a job's settings, in groups by subject."""

import re
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AliasChoices, Field, PositiveInt, field_validator, model_validator

from pagemill.settings.fields import Duration, Pause, Settings, Strings
from pagemill.settings.model import CorrectionSettings, CorrectionStage, ModelSettings
from pagemill.settings.schedule import Schedule

KindName = Literal["ocr", "correct", "generate"]
"""Each is a folder of `pagemill/kinds`."""
Verify = Literal["sample", "full", "off"]
_KINDS_WITH_OWN_READER = {"ocr"}
"""These work without a model, and have a default one for an engine. Every other kind needs one."""
_KINDS_THAT_READ_RESULTS = {"generate"}
"""These take each result in an `ocr` job's DEST as a record. `correct` reads its KEY.md."""


class Identity(Settings):
    name: str | None = Field(None, min_length=1, max_length=100)
    """What the job is called. Default: the destination's last part."""
    kind: KindName
    """What the job does."""
    source: str = Field(min_length=1)
    """A file, a folder or s3://bucket/prefix."""
    destination: str = Field(min_length=1)
    """A folder or s3://bucket/prefix."""


class Selection(Settings):
    include: Strings = Field(default_factory=list)
    """Take only keys that match this glob. May be repeated."""
    exclude: Strings = Field(default_factory=list)
    """Leave out keys that match this glob. May be repeated."""
    # Not `keys`: Prefect calls dict() on a parameter, which would take it for the method.
    keys_file: str | None = Field(None, validation_alias=AliasChoices("keys_file", "keys"))
    """A file of keys, one a line, to take instead of listing the source."""
    settle: Pause | None = None
    """Skip files that changed within this time, such as 10m, as they may still be growing."""
    sample: PositiveInt | None = None
    """Take only this many files, and records of each record file, chosen at random."""
    unpack: bool = False
    """Read the files inside ZIP and TAR packages, as if each package were a folder."""
    name_encoding: str | None = None
    """The encoding of the names in packages that are not UTF-8, such as cp866. Default: guessed."""
    metadata: str | None = Field(None, min_length=1)
    """A CSV, TSV, JSONL or Parquet table with a `key` column. Each row goes into its result."""

    @field_validator("name_encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except (LookupError, ValueError):
            raise ValueError(f"{name!r} is not an encoding like cp866 or shift_jis") from None
        return name


class StorageAccess(Settings):
    source_profile: str | None = None
    """The AWS profile for the source."""
    source_role: str | None = None
    """An IAM role to assume for the source."""
    source_endpoint: str | None = None
    """The source's S3 endpoint URL."""
    source_anonymous: bool = False
    """Read a public bucket without credentials."""
    source_requester_pays: bool = False
    """Accept the charges for reading a requester-pays bucket."""
    destination_profile: str | None = None
    """The AWS profile for the destination."""
    destination_role: str | None = None
    """An IAM role to assume for the destination."""
    destination_endpoint: str | None = None
    """The destination's S3 endpoint URL."""
    destination_kms_key: str | None = None
    """The KMS key that encrypts results."""

    @property
    def share_an_endpoint(self) -> bool:
        """Whether source and destination may be on one server. An unnamed one may be either."""
        endpoints = (self.source_endpoint, self.destination_endpoint)
        return len({url.rstrip("/") for url in endpoints if url}) < 2

    @field_validator("source_endpoint", "destination_endpoint")
    @classmethod
    def _no_secret(cls, url: str | None) -> str | None:
        if url and "@" in url:
            raise ValueError("an endpoint must hold no secret; use an AWS profile")
        return url

    @model_validator(mode="after")
    def _anonymous_has_no_account(self) -> Self:
        if self.source_anonymous and (self.source_role or self.source_requester_pays):
            raise ValueError(
                "--source-role and --source-requester-pays need credentials; leave out "
                "--source-anonymous"
            )
        return self


class Budgets(Settings):
    max_attempts: PositiveInt = 5
    """Tries per page or chunk, across runs."""
    time_budget: Duration | None = None
    """End the run within this time, such as 6h."""
    stop_at: str | None = Field(None, pattern=r"^([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d)?$")
    """End the run by this time of day, such as 06:00."""
    timezone: str | None = None
    """The job's time zone, such as Europe/Helsinki. Default: this machine's."""
    token_budget: PositiveInt | None = None
    """Start no more work once this run has used this many prompt and reply tokens."""
    patience: Duration = 120
    """How long an engine, the database or storage may be unreachable before the run ends."""
    outage_streak: int = Field(20, ge=0, le=1000)
    """Check for an outage when nearly all of this many units in a row go wrong. 0 never checks."""
    hourly_price: float | None = Field(None, ge=0)
    """What one GPU costs for an hour, for the costs in reports and estimates."""

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        if name is not None:
            try:
                ZoneInfo(name)
            except (ZoneInfoNotFoundError, ValueError, OSError):
                raise ValueError(f"{name!r} is not a time zone like Europe/Helsinki") from None
        return name


class OcrSettings(Settings):
    text_layer: Literal["auto", "never", "always"] = "auto"
    """When to take a PDF's embedded text instead of reading the image."""
    verify: Verify = "sample"
    """Check a model's reply against the page: sample reads a few lines, full reads all."""
    tesseract_languages: Strings = Field(default_factory=list)
    """Tesseract's packs for scripts that the built-in reader lacks, such as rus+ell or frk."""
    group: Literal["folder"] | None = None
    """folder: a folder of page images is one document."""
    password_file: str | None = None
    """A file of PDF passwords to try, one a line."""
    figures: bool = False
    """Save figures as images, and link them from the Markdown."""
    keep_running_heads: bool = False
    """Keep running heads, footers, page numbers and line numbers in the Markdown."""
    open_timeout: Duration = 60
    """How long opening a file may take."""
    render_timeout: Duration = 120
    """How long preparing a page may take."""
    second_model: ModelSettings | None = None
    """A model for the pages that the first one failed, or whose reply is doubtful."""
    correction: CorrectionStage | None = None
    """A model that corrects the text after it is read."""

    @field_validator("tesseract_languages")
    @classmethod
    def _one_pack_each(cls, given: list[str]) -> list[str]:
        return list(dict.fromkeys(re.findall(r"[^\s,;+]+", " ".join(given))))


class RecordSettings(Settings):
    text_field: str | None = None
    """The record field that holds the text. Default: text."""
    id_field: str | None = None
    """The record field that names a record. Default: id or url, else its position."""
    encoding: str | None = None
    """The encoding of text files, where it cannot be told from their bytes."""
    overwrite_fields: bool = False
    """Replace result fields that the input records already have."""


class GenerationSettings(Settings):
    system_prompt: str | None = None
    """A system message for every conversation."""
    template: str | None = None
    """A prompt with {field} placeholders, filled from each record."""
    greedy: bool = False
    """Always take the likeliest token."""
    stop: Strings = Field(default_factory=list)
    """End a reply at this text. May be repeated."""
    json_schema: dict[str, Any] | None = None
    """A JSON schema that every reply must fit."""
    first_pages: PositiveInt | None = None
    """Where SOURCE is an ocr job's DEST: take only each document's first N pages with text."""


class JobSettings(
    Schedule,
    StorageAccess,
    GenerationSettings,
    RecordSettings,
    CorrectionSettings,
    OcrSettings,
    ModelSettings,
    Budgets,
    Selection,
    Identity,
):
    @property
    def job_name(self) -> str:
        return self.name or self.destination.rstrip("/").rpartition("/")[2] or self.kind

    @property
    def reads_results(self) -> bool:
        return self.kind in _KINDS_THAT_READ_RESULTS

    @model_validator(mode="after")
    def _stages_have_models(self) -> Self:
        has_own_reader = self.kind in _KINDS_WITH_OWN_READER
        if not (has_own_reader or self.uses_model):
            raise ValueError(f"{self.kind} needs a model; add --engine and --model, or --server")
        text_stage = self.correction if has_own_reader else self
        if text_stage and text_stage.engine and not text_stage.model:
            raise ValueError("an engine for text needs a model's name; add --model")
        for name in ("second_model", "correction"):
            stage: ModelSettings | None = getattr(self, name)
            if stage and not stage.uses_model:
                raise ValueError(f"[{name}] needs an engine or a server")
        return self
