"""A state machine that takes a whole `correct` job through good and bad nights.

It checks three promises: a result never gets worse, exit 0 means that DEST is right, and no
content is inferred twice under one recipe. Each event and command is a method, so a failure's
printed steps can be replayed as a test.
"""

import copy
import itertools
import shutil
import sys
import uuid
from collections import Counter
from functools import partial

import psycopg
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from pagemill.core.environment import Environment
from pagemill.core.errors import SettingsError
from pagemill.settings.choices import BackfillChoice, FailureChoice
from pagemill.storage.job_stores import open_stores
from tasks import compact, prune, reconcile
from tasks.runtime.workspace import Workspace
from tests.support import job_model as model
from tests.support.job_model import Chunk, LedgerModel, done, passages_of, work_in
from tests.support.mill import Mill
from tests.support.restores import copy_folder
from tests.support.scripted_engine import MODEL, Status, last_text

SETTINGS = {
    "model": MODEL,
    "chunk_words": model.CHUNK_WORDS,
    "guard": "off",
    "max_attempts": 1,
    "outage_streak": 10,
    "patience": 1,
}
# Each event's number of arguments, and its weight.
_EVENTS = {
    "insert": (2, 3),
    "remove": (2, 3),
    "rename": (1, 2),
    "duplicate": (1, 1),
    "delete": (1, 1),
    "damage": (2, 2),
    "repair": (0, 2),
    "unmount": (0, 1),
    "change_recipe": (0, 3),
    "compact": (0, 4),
    "prune": (0, 2),
    "back_up": (0, 2),
    "restore_ledger": (1, 2),
    "restore_destination": (1, 2),
    "restore_both": (1, 1),
    "empty_destination": (0, 2),
    "lose_ledger": (0, 1),
}
EVENTS = st.sampled_from([name for name in _EVENTS for _ in range(_EVENTS[name][1])]).flatmap(
    lambda name: st.tuples(st.just(name), *[st.integers(0, 11)] * _EVENTS[name][0])
)
COMMANDS = ["run", "run", "run", "run_briefly", "adopt", "retry", "backfill", "backfill_outdated"]
MOODS = ["healthy", "healthy", "healthy", "fails odd", "fails even", "mute", "failing"]


class JobMachine(RuleBasedStateMachine):
    def __init__(self, cluster, engine, folder):
        super().__init__()
        self.cluster, self.engine, self.folder = cluster, engine, folder
        self.databases, self.backups = [], []
        self.mill = Mill(None, folder)
        self.open_ledger(self.new_database(), LedgerModel())
        self.numbers = itertools.count(1)
        self.files, self.damaged, self.is_mounted = {}, {}, True
        self.recipe, self.replies = 0, []
        self.may_differ = False
        """Whether the ledger and DEST may be of different ages."""
        for key, size in {"a.txt": 3, "b.txt": 1, "r.jsonl": 8}.items():
            self.write(key, itertools.islice(self.numbers, size))
        print("# A new job")
        self.play(("run", "healthy"), ("back_up",))

    @rule(
        events=st.lists(EVENTS, min_size=1, max_size=3),
        command=st.sampled_from(COMMANDS),
        mood=st.sampled_from(MOODS),
    )
    def night(self, events, command, mood):
        self.play(*events, (command, mood))

    def play(self, *steps):
        for name, *arguments in steps:
            print(f"{(name, *arguments)},")
            getattr(self, name)(*arguments)

    def recover(self):
        """Whatever went before, a healthy source and model finish the job."""
        self.play(("repair",), ("run", "healthy"), ("retry", "healthy"))
        counts = self.mill.counts()
        assert not (counts.has_failures or counts.documents.pending), counts

    def teardown(self):
        try:
            if not sys.exception():
                self.recover()
        finally:
            self.mill.workspace.__exit__()
            for name in self.databases:
                self.administer(f"DROP DATABASE {name} WITH (FORCE)")

    # The source

    def key(self, choice):
        return sorted(self.files)[choice % len(self.files)]

    def write(self, key, passages):
        self.files[key] = tuple(passages)
        self.damaged.pop(key, None)
        if self.is_mounted:
            (self.mill.source / key).write_bytes(model.file_bytes(key, self.files[key]))

    def insert(self, choice, place):
        passages = list(self.files[key := self.key(choice)])
        passages.insert(place % (len(passages) + 1), next(self.numbers))
        self.write(key, passages)

    def remove(self, choice, place):
        if len(passages := list(self.files[key := self.key(choice)])) > 1:
            del passages[place % len(passages)]
            self.write(key, passages)

    def duplicate(self, choice):
        key = self.key(choice)
        self.write(f"{key[0]}{next(self.numbers)}.{key.partition('.')[2]}", self.files[key])
        return key

    def rename(self, choice):
        self.unlink(self.duplicate(choice))

    def delete(self, choice):
        if len(self.files) > 2:
            self.unlink(self.key(choice))

    def unlink(self, key):
        del self.files[key]
        self.damaged.pop(key, None)
        (self.mill.source / key).unlink(missing_ok=True)

    def damage(self, choice, how):
        """Leave a file without bytes, or a record file cut off inside its last line."""
        if self.is_mounted:
            key = self.key(choice)
            is_cut = model.is_record_file(key) and how % 2
            self.damaged[key] = model.file_bytes(key, self.files[key])[: -9 if is_cut else 0]
            (self.mill.source / key).write_bytes(self.damaged[key])

    def unmount(self):
        """For one night."""
        self.is_mounted = False
        for key in self.files:
            (self.mill.source / key).unlink(missing_ok=True)

    def repair(self):
        keys, self.is_mounted = list(self.damaged if self.is_mounted else self.files), True
        for key in keys:
            self.write(key, self.files[key])

    def whole_files(self):
        return {k: v for k, v in self.files.items() if self.is_mounted and k not in self.damaged}

    def listing(self):
        return {path.name: path.stat().st_ctime_ns for path in self.mill.source.iterdir()}

    # The ledger and DEST

    def administer(self, statement):
        with psycopg.connect(self.cluster.url, autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self, template="template1"):
        self.databases.append(name := f"test_{uuid.uuid4().hex}")
        self.administer(f"CREATE DATABASE {name} TEMPLATE {template}")
        return name

    def open_ledger(self, database, ledger):
        if self.mill.workspace:
            self.mill.workspace.__exit__()
        environment = Environment(
            home=self.folder / "home", database_url=self.cluster.url_of(database)
        )
        self.mill.workspace, self.database, self.ledger = Workspace(environment), database, ledger

    def back_up(self):
        self.open_ledger(self.database, self.ledger)  # A template may have no connections.
        self.mill.out.mkdir(exist_ok=True)
        ledger = (self.new_database(self.database), copy.deepcopy(self.ledger))
        self.backups.append((ledger, copy_folder(self.mill.out), self.may_differ))

    def backup(self, choice):
        return self.backups[choice % len(self.backups)]

    def restore_ledger(self, choice):
        database, ledger = self.backup(choice)[0]
        self.open_ledger(self.new_database(database), copy.deepcopy(ledger))
        self.may_differ = True

    def restore_destination(self, choice):
        self.backup(choice)[1]()
        self.may_differ = True

    def restore_both(self, choice):
        self.restore_ledger(choice)
        self.restore_destination(choice)
        self.may_differ = self.backup(choice)[2]

    def empty_destination(self):
        shutil.rmtree(self.mill.out, ignore_errors=True)
        self.may_differ = True

    def lose_ledger(self):
        self.open_ledger(self.new_database(), LedgerModel())
        self.may_differ = True

    # Commands

    def change_recipe(self):
        self.recipe = (self.recipe + 1) % 3

    def run(self, mood, **options):
        top_p = (self.recipe + 1) / 10
        settings = SETTINGS | {"server": self.engine.url, "top_p": top_p} | options
        return self.command(mood, partial(self.mill.run, "correct", **settings), lists=True)

    def run_briefly(self, mood):
        return self.run(mood, token_budget=1, concurrency=1)

    def adopt(self, mood):
        self.may_differ = False
        return self.run(mood, adopt=True)

    def retry(self, mood):
        return self.resume(mood, "retry", FailureChoice())

    def backfill(self, mood):
        return self.resume(mood, "backfill", BackfillChoice(everything=True))

    def backfill_outdated(self, mood):
        return self.resume(mood, "backfill", BackfillChoice(outdated=True))

    def resume(self, mood, purpose, choice):
        start = partial(self.mill.resume, purpose, choice, token_budget=10**9)
        return self.command(mood, start, afresh=getattr(choice, "everything", False))

    def verified_job(self):
        """The job and its stores, as `compact` and `prune` open them. None if they refuse."""
        try:
            job = self.mill.job
            places = open_stores(job.settings, self.mill.workspace.environment)
            reconcile.verify(self.mill.workspace.database, places.destination, job)
        except SettingsError:
            assert self.may_differ
            return None
        return job, places

    def compact(self):
        if opened := self.verified_job():
            compact.compact(self.mill.workspace.database, opened[0].id, 0)
            self.ledger.texts.clear()
            self.ledger.compacted = set(self.ledger.published)

    def prune(self):
        if not (opened := self.verified_job()):
            return
        database, before = self.mill.workspace.database, model.read_results(self.mill.out)
        orphans = list(prune.orphans(database, *opened))
        try:
            prune.check(database, *opened, orphans, allow_most=True)
        except SettingsError:
            assert not self.is_mounted
            return
        prune.remove(database, *opened, orphans)
        after = model.read_results(self.mill.out)
        assert all(after.get(key) == before[key] for key in before.keys() & self.files.keys())
        if self.ledger.listed == self.listing():
            assert after.keys() <= self.files.keys(), "prune left a missing file's result"
        for key in before.keys() - after.keys():
            if self.ledger.published.pop(key, None) == before[key]:
                self.ledger.texts |= work_in(before[key])

    def answer(self, mood, body):
        found = model.PASSAGE.match(text := last_text(body))
        if body["max_tokens"] <= 4:  # The canary.
            return text
        if mood in ("mute", "failing"):
            return "" if mood == "mute" else Status(400)
        if not found:
            return text
        passage, recipe = int(found[1]), round(body["top_p"] * 10) - 1
        if mood == ("fails even", "fails odd")[passage % 2]:
            return Status(400)
        self.replies.append(Chunk(passage, recipe, len(self.replies) + 1))
        return model.corrected(self.replies[-1])

    def command(self, mood, start, *, lists=False, afresh=False):
        """Carry out a command and check it. If it is refused, do as the message says."""
        self.engine.reply = partial(self.answer, mood)
        before, replied = model.read_results(self.mill.out), len(self.replies)
        try:
            outcome = start()
        except SettingsError as refusal:
            assert self.may_differ, f"a ledger and a DEST of one age were refused: {refusal}"
            assert model.read_results(self.mill.out) == before
            print("# refused, so --adopt")
            return self.adopt(mood)
        code, after = outcome.exit_code, model.read_results(self.mill.out)
        replies = self.replies[replied:]
        print(f"# exit {code}; inferred {passages_of(replies)}; {model.describe(after)}")
        self.may_differ = False
        if lists and code in (0, 3):
            self.ledger.listed = self.listing()
        if afresh:
            self.ledger.backfilling |= {*self.files, *before}
        is_finished = code in (0, 3) and self.ledger.listed == self.listing()
        self.check_exit(outcome, mood)
        self.check_nothing_is_worse(before, after, is_finished)
        self.check_nothing_is_repeated(before, replies)
        if is_finished:
            self.check_destination(after, outcome)
        self.note(before, after, replies, is_finished, code)
        if not self.is_mounted:
            self.repair()
        return code

    def note(self, before, after, replies, is_finished, code):
        ledger = self.ledger
        ledger.texts |= work_in(replies)
        for key, chunks in list(ledger.published.items()):
            if before.get(key) == chunks:
                ledger.texts |= work_in(chunks) - work_in(after.get(key, ()))
            if after.get(key) != chunks:
                del ledger.published[key]
        if is_finished:
            ledger.published |= {key: after[key] for key in self.whole_files()}
            if ledger.compacted:
                ledger.compacted |= set(after)
            if code == 0:
                ledger.backfilling -= self.whole_files().keys()

    # The promises

    def check_exit(self, outcome, mood):
        if outcome.exit_code == 1:
            is_source_gone = "no longer has" in str(outcome.error)
            assert mood in ("mute", "failing") or is_source_gone, "honest work was called an outage"
        if outcome.exit_code == 2:
            assert not self.whole_files()

    def check_nothing_is_worse(self, before, after, is_finished):
        earlier = list(before.items())
        if is_finished:  # Then the results that DEST had lost are back too.
            kept = self.whole_files().keys() - self.ledger.compacted
            earlier += [item for item in self.ledger.published.items() if item[0] in kept]
        for key, chunks in earlier:
            passages = self.files.get(key, passages_of(chunks))
            # An edit leaves the file's other passages as they were, once it has been worked in.
            is_known = is_finished and self.ledger.published.get(key) == chunks
            if passages == passages_of(chunks) or (is_known and key in self.whole_files()):
                lost = (done(chunks) & set(passages)) - done(after.get(key, ()))
                assert not lost, f"{key} got worse: passages {lost} were done"

    def check_nothing_is_repeated(self, before, replies):
        held = set(self.ledger.texts)
        for key, chunks in before.items():
            if self.ledger.published.get(key) == chunks:
                held |= work_in(chunks)
        # The ledger can match a result that only DEST has to the same version of its own file.
        owners = Counter(passage for passages in self.files.values() for passage in passages)
        for key, passages in self.whole_files().items():
            if passages_of(before.get(key, ())) == passages:
                held |= {work for work in work_in(before[key]) if owners[work[0]] == 1}
        asked_for = {p for key in self.ledger.backfilling for p in self.files.get(key, ())}
        asked_for |= {c.passage for key in self.ledger.backfilling for c in before.get(key, ())}
        inferred = Counter((chunk.passage, chunk.recipe) for chunk in replies)
        repeated = {work for work in inferred if work in held and work[0] not in asked_for}
        repeated |= {work for work, count in inferred.items() if count > 1}
        assert not repeated, f"these passages and recipes were inferred again: {repeated}"

    def check_destination(self, results, outcome):
        for key, passages in self.whole_files().items():
            chunks = results.get(key, ())
            assert passages_of(chunks) == passages, f"DEST has another version of {key}"
            assert all(chunk == self.replies[chunk.reply - 1] for chunk in chunks if chunk.reply)
            status = model.check_sidecar(self.mill.out, key, passages)
            assert (status == "done") == (done(chunks) == set(passages)), f"{key} is {status}"
            assert status == "done" or outcome.exit_code == 3, f"exit 0, and {key} is {status}"
        if outcome.exit_code == 0:
            assert not self.damaged.keys() & results.keys(), "exit 0 over a damaged file"
        if outcome.exit_code == 0 and not self.damaged:
            sizes = (len(v) if model.is_record_file(k) else 1 for k, v in self.files.items())
            assert outcome.counts.documents.done == sum(sizes)
            assert outcome.counts.chunks.done == sum(map(len, self.files.values()))
