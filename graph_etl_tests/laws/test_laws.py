"""Whatever happens to the sources, the model and the loads, the graph ends as the oracle says.

GRAPH_ETL_TEST_MINUTES runs fresh seeds for so long. With `--hypothesis-seed`, the first of them is that one.
"""

import os
import secrets
import time
from collections import Counter
from contextlib import nullcontext
from itertools import count
from typing import NamedTuple

import pytest
from hypothesis import Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from graph_etl import GraphEtlError
from graph_etl_tests.laws import application, search
from graph_etl_tests.laws.drawing import chance, draw_model
from graph_etl_tests.laws.model_edits import edit_model
from graph_etl_tests.laws.models import PARTITIONS, Node, Relationship, TableRow
from graph_etl_tests.laws.oracle import Oracle, guarded, rows_by_entity
from graph_etl_tests.laws.precedence import Tie, claim_of, could_tie
from graph_etl_tests.laws.product import Load, Product, crashing
from graph_etl_tests.laws.safety import harm
from graph_etl_tests.laws.sources import draw_edit, save, shown

MINUTES = float(os.environ.get("GRAPH_ETL_TEST_MINUTES") or 0)
# An example takes seconds, so few run and none is shrunk. Uniform dice make each one rich, where Hypothesis's own
# choices would begin with many small ones. A failure prints the model and every step instead.
DICE = st.randoms(use_true_random=True)
EXAMPLES, RULES = (8, 8) if MINUTES else (4, 5)
SETTINGS = settings(
    max_examples=EXAMPLES, stateful_step_count=RULES, phases=[Phase.generate], report_multiple_bugs=False
)
MOST_LOADS_TO_COVER = 15


class Backup(NamedTuple):
    """An export, the graph that it holds, and the partitions that would be due after its restore."""

    folder: object
    graph: dict
    due: set


class Laws(RuleBasedStateMachine):
    def __init__(self, graph, folder, tally):
        super().__init__()
        self.graph, self.folder, self.tally = graph, folder, tally
        self.story, self.edits, self.backups, self.snapshot = [], [], [], {}
        self.due = set()  # The partitions that a user would run again.
        self.clock = 1

    @initialize(dice=DICE)
    def start(self, dice):
        self.tally["examples"] += 1
        self.model = draw_model(dice)
        self.rows = {each.source: [] for each in self.model.mappings}
        self.product = Product(self.folder, self.graph, self.model)
        for source in self.rows:
            save(self.folder, source, [])
        self.product.command("validate", self.folder / "graph.yaml")
        self.edit(dice, dice.randint(2, 7) * len(self.rows))

    @rule(dice=DICE)
    def edit_and_cover(self, dice):
        self.edit(dice, dice.randint(1, 6))
        self.cover(dice)

    @rule(dice=DICE)
    def edit_and_load_a_slice(self, dice):
        self.edit(dice, dice.randint(0, 4))
        self.load(self.draw_slice(dice), plan=chance(dice, 0.5))
        self.perhaps_cover(dice)

    @rule(dice=DICE)
    def edit_and_crash(self, dice):
        self.edit(dice, dice.randint(1, 6))
        load = self.draw_slice(dice) if chance(dice, 0.5) else Load()
        self.load(load, crash_after=dice.randint(1, 8 if load.asset else 24))
        self.edit(dice, dice.randint(0, 4))
        self.perhaps_cover(dice)

    @rule(dice=DICE)
    def let_an_application_write(self, dice):
        if not self.snapshot:
            self.load(Load())
        self.write(application.draw_additions(dice, self.model, self.snapshot))
        self.edit_and_cover(dice)

    @rule(dice=DICE)
    def export_load_and_restore(self, dice):
        if not self.snapshot or chance(dice, 0.3):
            self.load(self.draw_slice(dice) if self.snapshot else Load())
        folder = self.folder / f"export{len(self.story)}"
        self.tell("exports", f"export --out {folder.name}")
        self.product.command("export", "--out", folder, "--format", dice.choice(["csv", "parquet"]))
        self.backups.append(Backup(folder, graph_of(self.snapshot), set(self.due)))
        self.edit(dice, dice.randint(1, 6))
        self.load(self.draw_slice(dice) if chance(dice, 0.4) else Load())
        self.restore(dice)

    @precondition(lambda self: self.backups)
    @rule(dice=DICE)
    def restore(self, dice):
        backup, keep_state = dice.choice(self.backups), chance(dice, 0.6)
        self.tell("restores", f"delete {'the data' if keep_state else 'everything'}; restore {backup.folder.name}")
        self.product.restore(backup.folder, keep_state)
        self.snapshot = self.product.snapshot()
        assert graph_of(self.snapshot) == backup.graph
        self.due |= backup.due
        self.edit(dice, dice.randint(0, 3))
        self.perhaps_cover(dice)

    @rule(dice=DICE)
    def edit_the_model_and_migrate(self, dice):
        """A migration changes names and removes what was dropped, and nothing else, whether or not it is killed."""
        if self.load(Load()) is None:
            return
        if chance(dice, 0.5):
            self.write(application.draw_additions(dice, self.model, self.snapshot))
        self.write(application.withdrawal_of_own_nodes(self.model))
        self.edit(dice, dice.randint(0, 3))
        edit = edit_model(dice, self.model, self.product.naming, len(self.story))
        self.tell("migrations", f"{'; '.join(edit.told)}; migrate")
        self.product.write_model()
        if edit.stops_loads_of & names_in(self.snapshot):
            with pytest.raises(GraphEtlError, match="graph-etl migrate"):
                self.product.run(Load())
        if chance(dice, 0.6):
            self.tell("killed migrations", f"(killed after {(writes := dice.randint(10, 50))} writing statements)")
            with crashing(writes):
                self.product.migrate(edit.dropped_type)
        self.product.migrate(edit.dropped_type)
        expected, self.snapshot = edit.applied_to(self.snapshot), self.product.snapshot()
        assert self.snapshot == expected
        self.backups.clear()  # They have the old names.
        self.cover(dice)

    @rule(dice=DICE)
    def plan_with_a_tie(self, dice):
        """Rows of one node that disagree, with nothing to choose between them, are refused."""
        for _ in range(10):
            source = dice.choice(list(self.rows))
            edit = draw_edit(dice, source, self.rows[source], self.clock)
            rows = self.rows | {source: edit.applied_to(self.rows[source])}
            if has_tied_node(self.model, rows):
                self.tell("ties", f"{edit}; plan; undo that edit")
                save(self.folder, source, rows[source])
                with pytest.raises(GraphEtlError, match="disagree"):
                    self.product.run(Load(), "plan")
                save(self.folder, source, self.rows[source])
                return

    def edit(self, dice, number):
        """Edits that would make rows tie are left to `plan_with_a_tie`."""
        goal = len(self.edits) + number
        for _ in range(5 * number):
            if len(self.edits) == goal:
                return
            source = dice.choice(list(self.rows))
            self.clock += chance(dice, 0.85)
            edit = draw_edit(dice, source, self.rows[source], self.clock)
            rows = edit.applied_to(self.rows[source])
            if could_tie(self.model, source, rows):
                continue
            self.tell("edits", edit)
            edited = {row["part"] for row in (edit.old, edit.new) if row and source.partitioned_by}
            if not self.rows[source] and any(each.source == source for each in self.edits):
                edited = set(PARTITIONS)  # Nothing counted as missing while the source was empty.
            for due in (self.due, *(backup.due for backup in self.backups)):
                due |= edited
            self.rows[source] = rows
            self.edits.append(edit)
            save(self.folder, source, rows)

    def draw_slice(self, dice):
        assets = sorted({each.asset if each.kind != "output" else "output" for each in self.model.mappings})
        first = dice.randrange(len(PARTITIONS))
        partitions = tuple(PARTITIONS[first : first + dice.choice([1, 1, 2])])
        return Load(
            asset=dice.choice(assets) if chance(dice, 0.5) else None,
            partitions=partitions if self.model.is_partitioned and chance(dice, 0.7) else None,
            full=chance(dice, 0.1),
        )

    def perhaps_cover(self, dice):
        if chance(dice, 0.4):
            self.cover(dice)

    def cover(self, dice):
        """Run what a user would: one plain load, or the partitions that are due, one by one. Then load once more."""
        by_partition = self.model.is_partitioned and chance(dice, 0.65)
        for _ in range(MOST_LOADS_TO_COVER):
            last = Load(partitions=(dice.choice(sorted(self.due) or PARTITIONS),)) if by_partition else Load()
            before = self.snapshot
            if self.load(last, plan=chance(dice, 0.4)) is not None and not self.due:
                break
        else:
            pytest.fail("The partitions keep undoing each other.")
        self.tell("covers", "(all rows are covered)")
        oracle = self.check(last, before)
        search.check_indexes(self.graph, self.model, self.product.naming)
        further = dice.choice([last, Load(), Load(full=True), self.draw_slice(dice)])
        before, counts = self.snapshot, self.load(further)
        if counts is not None and (further == last or oracle.is_certain):
            replacing = [each.entry for each in self.model.outputs if not each.upserts]
            writers = [name for name, each in counts.items() if each["created"] or each["updated"] or each["deleted"]]
            assert (self.snapshot, set(writers) - set(replacing)) == (before, set()), "A further load wrote something."
        elif counts is not None and not (further.asset or further.partitions):
            self.check(further, before)

    def check(self, load, before):
        oracle = Oracle(self.model, self.rows, self.edits, load, before, self.snapshot)
        assert not (differences := oracle.differences()), "\n".join(["The oracle differs.", *differences])
        self.tally["entities checked"] += len(oracle.allowed)
        self.tally["of them with one right state"] += sum(each.is_certain for each in oracle.allowed.values())
        return oracle

    def load(self, load, plan=False, crash_after=None):
        """Give the counts, or None if the load crashed or was rightly refused."""
        before, counts, is_refused = self.snapshot, None, False
        try:
            if crash_after:
                self.tell("loads", f"{load}, killed after {crash_after} writing statements")
                with crashing(crash_after):
                    counts = self.product.run(load)
                self.tally["crashes"] += counts is None
            else:
                self.tell("loads", f"plan, {load}" if plan else load)
                planned = plan and self.product.run(load, "plan")
                counts = self.product.run(load)
                assert not plan or planned == counts, "The plan gave other counts."
        except GraphEtlError as error:
            if not (guarded(self.model, before) and "`cardinality`" in str(error) and "`scope`" in str(error)):
                raise
            is_refused = True
        self.snapshot = self.product.snapshot()
        harmed = harm(self.model, self.rows, before, self.snapshot)
        assert not harmed, "\n".join(["The load had no reason for these changes.", *harmed])
        self.due |= self.dependent_partitions(before, is_finished=counts is not None)
        if counts is not None and not load.asset:
            self.due -= set(load.partitions or PARTITIONS)
        if is_refused:
            self.tell("refusals", "(refused, for the application's relationships)")
            self.write(application.withdrawal(self.model))
        return counts

    def dependent_partitions(self, before, is_finished):
        """The partitions with a relationship's or a named mapping's row for an entity that came or went."""
        changed = presence(before) ^ presence(self.snapshot)
        found = set()
        for mapping in (each for each in self.model.mappings if each.source.partitioned_by):
            for row in filter(mapping.takes, self.rows[mapping.source]):
                entity = mapping.entity(row)
                needs = [entity.start, entity.end] if isinstance(entity, Relationship) else []
                # A crash can fall between the deletes of a node's relationships and of the node.
                was_cut_off = needs and not is_finished and entity in before
                needs += [entity] if mapping.name or was_cut_off else []
                if any(each in needs for each, _ in changed):
                    found.add(row["part"])
        return found

    def write(self, statements):
        for statement in statements:
            self.tell("application's writes", statement)
            self.product.cypher(self.product.naming.cypher(statement))
        self.snapshot = self.product.snapshot()

    def tell(self, kind, step):
        self.tally[kind] += 1
        self.tally["steps"] += 1
        self.story.append(str(step))

    def report(self):
        rows = [f"{source.name}: {shown(row)}" for source, each in self.rows.items() for row in each]
        keys = [f"{each.name} has the primary key {each.primary_key}" for each in self.rows if each.primary_key]
        return "\n".join(
            [self.model.as_yaml(self.product.naming), *keys, "Steps:", *self.story, "Rows at the end:", *rows]
        )


def graph_of(snapshot):
    return {entity: fields for entity, fields in snapshot.items() if not isinstance(entity, TableRow)}


def names_in(snapshot):
    """The labels and types that the graph has."""
    labels = (name[1:] for entity, fields in graph_of(snapshot).items() for name in fields if name.startswith(":"))
    return {*labels, *(entity.type for entity in snapshot if isinstance(entity, Relationship))}


def presence(snapshot):
    """Each entity, and whether it can be the end of a relationship from an Employee."""
    return {(entity, isinstance(entity, Node) and ":Employee" in fields) for entity, fields in snapshot.items()}


def has_tied_node(model, rows):
    try:
        for own_rows in rows_by_entity([each for each in model.nodes if not each.name], rows).values():
            for mapping, each in own_rows.items():
                claim_of(mapping, each, mapping.columns)
    except Tie:
        return True
    return False


def run_examples(number, graph, folders, tally):
    """Run the examples of one seed. A failure gets the last example's model and steps as a note."""
    machines = []

    @seed(number)
    def machine():
        machines.append(Laws(graph, folders.mktemp("laws"), tally))
        return machines[-1]

    try:
        run_state_machine_as_test(machine, settings=SETTINGS)
    except BaseException as error:
        error.add_note(f"Seed {number}\n{machines[-1].report()}")
        raise


@pytest.mark.timeout(MINUTES * 60 + 900)
def test_the_laws_hold(latest_graph, tmp_path_factory, pytestconfig, capsys):
    deadline, tally = time.monotonic() + MINUTES * 60, Counter()
    fresh = secrets.randbelow(10**9) if MINUTES else 0
    for number in count(int(pytestconfig.getoption("hypothesis_seed") or fresh)):
        run_examples(number, latest_graph, tmp_path_factory, tally)
        with capsys.disabled() if MINUTES else nullcontext():
            print(f"\nSeed {number} passed. So far: {', '.join(f'{n:,} {kind}' for kind, n in tally.items())}")
        if time.monotonic() > deadline:
            break
    assert tally["covers"] and tally["migrations"]
