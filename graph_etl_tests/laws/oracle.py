"""What the graph and the output tables must be once loads have covered all rows.

A snapshot is a dict from each entity to its fields. A label is the field `:Label`. Rows decide what the sources
describe. All else is as in the snapshot before the last load: what a source has lost, and what an application wrote.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from graph_etl_tests.laws.models import COLUMN_LABELS, Node, NodeMapping, Relationship, TableRow
from graph_etl_tests.laws.precedence import OTHER_SIDE, claim_of, neighbour, upserted_row, winning_value


@dataclass
class Allowed:
    """Whether an entity may exist, and the values that each of its fields may have. None is no value."""

    exists: set
    fields: dict = field(default_factory=dict)

    @classmethod
    def exactly(cls, fields):
        return cls({fields is not None}, {name: {value} for name, value in (fields or {}).items()})

    def __or__(self, other):
        present = [each for each in (self, other) if True in each.exists]
        names = {name for each in present for name in each.fields}
        fields = {name: {value for each in present for value in each.fields.get(name, {None})} for name in names}
        return Allowed(self.exists | other.exists, fields)

    @property
    def is_certain(self):
        return all(len(choices) == 1 for choices in (self.exists, *self.fields.values()))

    def admits(self, fields):
        if fields is None:
            return False in self.exists
        names = {*fields, *self.fields}
        return True in self.exists and all(fields.get(name) in self.fields.get(name, {None}) for name in names)


ABSENT = Allowed.exactly(None)


def rows_by_entity(mappings, rows):
    """For each entity, its rows in each mapping. A relationship with an empty reference has None at that end."""
    found = defaultdict(dict)
    for mapping in mappings:
        for row in filter(mapping.takes, rows[mapping.source]):
            found[mapping.entity(row)].setdefault(mapping, []).append(row)
    return dict(found)


def has_ends(mapping, relationship, snapshot):
    """Whether each end that is not empty is in the graph."""
    ends = [(mapping.start, relationship.start), (mapping.end, relationship.end)]
    return all(node is None or f":{end.label}" in snapshot.get(node, ()) for end, node in ends)


def is_empty_for(source, rows, fields):
    """Whether a source is empty, or else the file of the partition that an entity is in."""
    return not any(not source.has_partition_files or row["part"] == fields.get("part") for row in rows[source])


def guarded(model, snapshot):
    """The relationships that an implied to-one may not replace: those with siblings or unknown properties."""
    found = set()
    for mapping in (each for each in model.relationships if each.is_implied_to_one and not each.scope):
        (side,) = mapping.single_sides
        own = [each for each in snapshot if mapping.describes(each)]
        neighbours = defaultdict(set)
        for each in own:
            neighbours[getattr(each, side)].add(getattr(each, OTHER_SIDE[side]))
        found |= {each for each in own if len(neighbours[getattr(each, side)]) > 1}
        found |= {each for each in own if set(snapshot[each]) - set(mapping.properties)}
    return found


class Oracle:
    """`allowed` says what each entity may be after `load`, the last of some loads that cover all rows.

    `edits` are all edits so far. `after` only says which ends are there, since some nodes may go or stay.
    """

    def __init__(self, model, rows, edits, load, before, after):
        self.model, self.rows, self.edits, self.load, self.before, self.after = model, rows, edits, load, before, after
        self.described = rows_by_entity(model.mappings, rows)
        self.allowed = {}
        for entity in {*before, *after, *self.described}:
            if isinstance(entity, Node):
                self.allowed[entity] = self.entity(entity)
            elif isinstance(entity, Relationship) and entity.start and entity.end:
                self.allowed[entity] = self.relationship(entity)
        for output in model.outputs:
            self.allowed |= self.table(output)
        undecided = {unit for entry in {each.entry for each in model.relationships} for unit in self.to_one(entry)}
        self.allow_what_was_there(undecided | self.bereft())

    @property
    def is_certain(self):
        return all(each.is_certain for each in self.allowed.values())

    def differences(self):
        return sorted(
            f"{entity}: was {self.before.get(entity)}, is {self.after.get(entity)}, must be {allowed}"
            for entity, allowed in self.allowed.items()
            if not allowed.admits(self.after.get(entity))
        )

    def relationship(self, entity):
        mappings = self.model.mappings_of(entity)
        ends_remain = entity.start in self.after and entity.end in self.after
        if not ends_remain or (mappings and not has_ends(mappings[0], entity, self.after)):
            return ABSENT
        return self.entity(entity)

    def claims(self, entity):
        return [claim_of(each, rows, each.columns) for each, rows in self.described.get(entity, {}).items()]

    def is_erased(self, entity):
        offers = [(claim, "gone") for claim in self.claims(entity) if claim.mapping.delete == "when"]
        return winning_value([each for each in self.model.mappings_of(entity) if not each.name], offers)

    def entity(self, entity):
        """A node, or a relationship as if it were many-to-many."""
        mappings, claims, old = self.model.mappings_of(entity), self.claims(entity), self.before.get(entity)
        unnamed, kept = [each for each in mappings if not each.name], Allowed.exactly(old)
        updated = self.updated(mappings, claims, old or {}) if claims else kept
        if self.is_erased(entity):
            erasers = [each for each in unnamed if each.delete == "when"]
            return ABSENT if old is None or any(each.has_in_scope(old) for each in erasers) else kept | updated
        if any(not claim.mapping.name for claim in claims):
            return updated
        if old is None:
            named_add_none = any(each.delete or getattr(each, "single_sides", ()) for each in unnamed)
            return ABSENT if named_add_none else updated
        lacks_key = any(getattr(each, "has_key", False) and entity.slot is None for each in unnamed)
        if lacks_key or not any(each.deletes_if_missing(old) for each in unnamed):
            return updated
        return ABSENT if self.was_read_whole(unnamed, old) else ABSENT | updated

    def was_read_whole(self, mappings, fields):
        """Where this is false, the read may still have been whole: a cursor need not have a mark."""
        return not any(
            (each.source.has_cursor and not self.load.full) or is_empty_for(each.source, self.rows, fields)
            for each in mappings
        )

    def updated(self, mappings, claims, old):
        allowed, offers = Allowed.exactly(old), defaultdict(list)
        for claim in claims:
            for name, value in claim.mapping.scope.items():
                offers[name].append((claim._replace(values={name: None if claim.is_tombstone else value}), name))
            for name, column in claim.mapping.properties.items():
                offers[name].append((claim, column))
        unnamed = [each for each in mappings if not each.name]
        for mapping in (each for each in mappings if each.delete == "missing"):
            is_sure = self.was_read_whole(unnamed, old) and not (mapping.scope or self.load.partitions)
            for name in (*mapping.properties, *mapping.scope):
                allowed.fields[name] = {None} if is_sure else {None, old.get(name)}
        allowed.fields |= {name: {winning_value(mappings, each)} for name, each in offers.items()}
        if isinstance(mappings[0], NodeMapping):
            allowed.fields |= labels(mappings, claims, old)
        return Allowed({True}, allowed.fields)

    def to_one(self, entry):
        """Remove all but each node's one neighbour. Give the (type, node) for which a skipped row leaves a choice."""
        mappings = [each for each in self.model.relationships if each.entry == entry and not each.name]
        mappings = [each for each in mappings if each.single_sides]
        candidates = [
            (mapping, entity, row | {"position": position})
            for mapping in mappings
            for position, row in enumerate(self.rows[mapping.source])
            if mapping.takes(row) and not mapping.marks_deleted(row)
            for entity in [mapping.entity(row)]
            if not (entity.start and entity.end and self.is_erased(entity))
        ]
        accepted = [each for each in candidates if has_ends(*each[:2], self.after)]
        undecided = set()
        for side in mappings[0].single_sides if mappings else ():
            winners = neighbours(mappings, accepted, side)
            with_skipped = neighbours(mappings, candidates, side)
            for node in {getattr(each[1], side) for each in candidates if not has_ends(*each[:2], self.after)}:
                if node in winners and (winners[node] is None or winners[node] != with_skipped[node]):
                    undecided.add((entry, side, node))
            for entity in [each for each in self.allowed if any(m.describes(each) for m in mappings)]:
                if loses(entity, side, winners):
                    self.remove_loser(mappings[0], entity)
            candidates = accepted = [each for each in accepted if not loses(each[1], side, winners)]
        return undecided

    def remove_loser(self, mapping, entity):
        old = self.before.get(entity)
        if old is None or (mapping.has_in_scope(old) and entity not in guarded(self.model, self.before)):
            self.allowed[entity] = ABSENT

    def table(self, output):
        found = [entity for entity in (*self.before, *self.after) if output.describes(entity)]
        if not output.upserts:
            rows = filter(output.takes, self.rows[output.source])
            return dict.fromkeys(found, ABSENT) | dict.fromkeys(copies(output, rows), Allowed.exactly({}))
        allowed = {entity: Allowed.exactly(self.before.get(entity)) for entity in found}
        for entity in filter(output.describes, self.described):
            row = upserted_row(output, self.described[entity][output])
            allowed[entity] = Allowed.exactly({name: row[column] for name, column in output.properties.items()})
        return allowed

    def bereft(self):
        """The units that have lost a row and gained none since, in an asset that reads slices.

        A slice cannot see the loss, so such a unit keeps its values until something picks it again.
        """
        found = set()
        for edit in self.edits:
            mappings = [each for each in self.model.mappings if each.source == edit.source]
            for row, note in ((edit.old, found.add), (edit.new, found.discard)):
                for mapping in (each for each in mappings if row and each.takes(row)):
                    if not self.sees_losses(mapping):
                        note((mapping.asset, unit_of(mapping, mapping.entity(row))))
        return {unit for _, unit in found}

    def sees_losses(self, mapping):
        kin = [each for each in self.model.mappings if kinship(each) == kinship(mapping)]
        if self.load.full:
            return True
        if any(each.source.has_cursor for each in kin):
            return False
        if not self.load.partitions or not any(each.source.partitioned_by for each in kin):
            return True
        has_rows = not any(is_empty_for(mapping.source, self.rows, {"part": row["part"]}) for row in self.lost(mapping))
        return kin == [mapping] and mapping.delete == "missing" and has_rows

    def lost(self, mapping):
        return [edit.old for edit in self.edits if edit.old and edit.source == mapping.source]

    def allow_what_was_there(self, units):
        for mapping in (each for each in self.model.relationships if len(each.single_sides) == 2):
            # In a one-to-one, a start that keeps its old end also keeps other starts from it.
            for row in (*self.rows[mapping.source], *self.lost(mapping)):
                entity = mapping.entity(row)
                if unit_of(mapping, entity) in units:
                    units.add((mapping.entry, "end", entity.end))
        for entity, allowed in self.allowed.items():
            own = [entity]
            if isinstance(entity, Relationship):
                if entity.start not in self.after or entity.end not in self.after:
                    continue
                own += [(entity.type, side, getattr(entity, side)) for side in OTHER_SIDE]
            if units.intersection(own):
                self.allowed[entity] = allowed | Allowed.exactly(self.before.get(entity))


def kinship(mapping):
    """What mappings have in common if their rows can meet in one entity, or compete for one neighbour."""
    return mapping.entity({"id": 0, "ref": 0, "slot": 0})[0]


def unit_of(mapping, entity):
    """What a row picks: its entity, or for a to-one all relationships of the node at its single side."""
    sides = () if mapping.name else getattr(mapping, "single_sides", ())
    return (entity.type, sides[0], getattr(entity, sides[0])) if sides else entity


def neighbours(mappings, candidates, side):
    rows = defaultdict(dict)
    for mapping, entity, row in candidates:
        if node := getattr(entity, side):
            rows[node].setdefault(mapping, []).append(row)
    return {node: neighbour(mappings, each, side) for node, each in rows.items()}


def loses(relationship, side, winners):
    other = getattr(relationship, OTHER_SIDE[side])
    return winners.get(getattr(relationship, side), other) != other


def labels(mappings, claims, old):
    """A node has a label if any mapping gives it, and loses it if a mapping that could give it does not."""
    allowed = {}
    for mapping in mappings:  # These have no row, or are overwritten below.
        possible = [name for column in mapping.label_columns for name in COLUMN_LABELS[column]]
        possible += mapping.labels if mapping.delete == "missing" or mapping.where else []
        allowed |= {name: {None, old.get(f":{name}")} for name in possible}
    for mapping in (claim.mapping for claim in claims):
        allowed |= {name: {None} for column in mapping.label_columns for name in COLUMN_LABELS[column]}
        for other in (each for each in mappings if each.where and each.asset == mapping.asset):
            if (other.source, other.key) == (mapping.source, mapping.key):
                allowed |= {name: {None} for name in other.labels}
        allowed |= {name: {None} for name in mapping.labels}
    for claim in (each for each in claims if not each.is_tombstone):
        fixed = [] if is_superseded(claim, mappings, claims) else claim.mapping.labels
        given = [claim.mapping.entry, *fixed, *map(claim.values.get, claim.mapping.label_columns)]
        allowed |= {name: {True} for name in given if name}
    return {f":{name}": values for name, values in allowed.items()}


def is_superseded(claim, mappings, claims):
    """Whether a mapping with a `where` has a node's older row, and another mapping of the same rows a newer one."""
    own, source = claim.mapping, claim.mapping.source
    by_latest = all(each.on_conflict == "latest" for each in mappings if each.asset == own.asset)

    def age(other):
        return other.latest if by_latest else 0, other.partition, other.cursor

    same = [
        each
        for each in claims
        if (each.mapping.asset, each.mapping.source, each.mapping.key) == (own.asset, source, own.key)
    ]
    return bool(own.where and (source.has_cursor or source.partitioned_by)) and age(claim) < max(map(age, same))


def copies(output, rows):
    """The rows of a replaced table, which has no key, as entities."""
    counted = Counter(tuple(row[column] for column in output.properties.values()) for row in rows)
    return [TableRow(output.entry, (values, copy)) for values, number in counted.items() for copy in range(number)]
