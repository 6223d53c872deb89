"""checkpoint.json: a counter in both DEST and the ledger. It shows when one is an older copy."""

from dataclasses import asdict, dataclass

from pagemill.core import jsontext
from pagemill.destination.layout import CHECKPOINT_FILE
from pagemill.destination.sidecar import timestamp
from pagemill.storage import Store


@dataclass(frozen=True)
class Checkpoint:
    id: str
    """Random, since a restored ledger would count the same numbers again."""
    number: int


NONE = Checkpoint("", 0)
_DAMAGED = Checkpoint("damaged", 0)


def read(destination: Store) -> Checkpoint:
    """Read DEST's checkpoint, or `NONE`. A damaged file gives one that matches no ledger's."""
    if (data := destination.read(CHECKPOINT_FILE)) is None:
        return NONE
    try:
        fields = jsontext.loads(data)
        return Checkpoint(str(fields["id"]), int(fields["number"]))
    except (ValueError, LookupError, TypeError):
        return _DAMAGED


def write(destination: Store, checkpoint: Checkpoint) -> None:
    fields = asdict(checkpoint) | {"written_at": timestamp()}
    destination.write(CHECKPOINT_FILE, jsontext.encode(fields) + b"\n")
