"""Paths below DEST."""

import hashlib

FORMAT_VERSION = 1

OWN_FOLDER = "_pagemill"
JOB_FILE = f"{OWN_FOLDER}/job.json"
CHECKPOINT_FILE = f"{OWN_FOLDER}/checkpoint.json"
CHANGES_FOLDER = f"{OWN_FOLDER}/changes/"
FAILURES_FILE = f"{OWN_FOLDER}/failures.jsonl"
REVIEW_FILE = f"{OWN_FOLDER}/review.html"
AMENDMENTS_FOLDER = f"{OWN_FOLDER}/amendments/"
SAVED_FOLDER = f"{OWN_FOLDER}/saved/"
TRIALS_FOLDER = f"{OWN_FOLDER}/trials/"


def sidecar_path(key: str) -> str:
    return f"{key}.json"


def recipe_path(recipe_hash: str) -> str:
    return f"{OWN_FOLDER}/recipes/{recipe_hash}.json"


def changes_path(batch: str) -> str:
    return f"{CHANGES_FOLDER}{batch}.jsonl"


def run_report_path(name: str, suffix: str) -> str:
    return f"{OWN_FOLDER}/runs/{name}{suffix}"


def segments_folder(key: str) -> str:
    """Where a record file's spooled records are, with a final slash."""
    return f"{OWN_FOLDER}/segments/{hashlib.sha256(key.encode()).hexdigest()[:24]}/"


def segment_path(key: str, digest: str) -> str:
    return f"{segments_folder(key)}{digest}.zst"
