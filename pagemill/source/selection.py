"""Which of the source's keys are input."""

import os
import re
from pathlib import Path

from pagemill.destination.layout import JOB_FILE, OWN_FOLDER
from pagemill.settings import JobSettings
from pagemill.source.globs import matcher
from pagemill.storage import Store

_SYSTEM_FILES = re.compile(
    rf"""(?:^|/)(?:
        (?:\.DS_Store|[Tt]humbs\.db|[Dd]esktop\.ini|Icon\r|\.directory|\.gitkeep|_SUCCESS
           |\._[^/]*|~\$[^/]*|\.~lock\.[^/]*\#)\Z
      | (?:{OWN_FOLDER}|__MACOSX|@eaDir|\.git|\.Trash(?:es|-\d+)?|\$RECYCLE\.BIN|lost\+found
           |\.Spotlight-V100|\.fseventsd|\.AppleDouble|\.ipynb_checkpoints
           |System\ Volume\ Information)/)""",
    re.VERBOSE,
)


class Selection:
    """Applies `--include` and `--exclude`, and leaves out system files and the job's results."""

    def __init__(self, settings: JobSettings, source: Store) -> None:
        self._settings = settings
        self._included = matcher(settings.include)
        self._excluded = matcher(settings.exclude)
        below = source.location.rstrip("/") + "/"
        inside = settings.destination.startswith(below) and settings.share_an_endpoint
        self._results = settings.destination.removeprefix(below) + "/" if inside else None
        self._holds_results = source.only is None and source.stat(JOB_FILE) is not None

    def takes(self, key: str) -> bool:
        if self._holds_results and key.endswith(".json"):
            return False
        return not self._refuses(key) and (not self._settings.include or self._included(key))

    def skips_folder(self, folder: str) -> bool:
        return self._refuses(f"{folder}/") or self._links_to_results(folder)

    def _refuses(self, key: str) -> bool:
        if self._results and key.startswith(self._results):
            return True
        return bool(_SYSTEM_FILES.search(key) or (self._settings.exclude and self._excluded(key)))

    def _links_to_results(self, folder: str) -> bool:
        if self._settings.source.startswith("s3://"):
            return False
        real = os.path.realpath(Path(self._settings.source, folder))
        return Path(real).is_relative_to(self._settings.destination)
