"""What a dashboard is called in Prefect."""

import hashlib
import re


def job_key(ledger_id: str, destination: str) -> str:
    """From the destination and not the name, so that renaming a job keeps its link."""
    words = re.findall("[a-z0-9]+", destination.rstrip("/").rpartition("/")[2].lower()[:40])
    digest = hashlib.sha256(ascii((ledger_id, destination)).encode()).hexdigest()[:8]
    return "-".join(["pagemill", *words, digest])
