"""Refuses an asset, before its first write, if its user could not see the result or make its constraints."""

from collections.abc import Sequence

from graph_etl.changes.indexes import definitions, indexes_of, missing
from graph_etl.errors import GraphEtlError
from graph_etl.graph.catalog import Definition
from graph_etl.graph.names import quote
from graph_etl.graph.restoring import creation
from graph_etl.graph.rights import Rights, hidden
from graph_etl.model.model import Entry


def check_rights(rights: Rights, entries: Sequence[Entry], properties: Sequence[str]) -> None:
    """Fail if these labels or types, their ends or these properties are hidden, or if their schema cannot be made."""
    for entry in entries:
        subjects = [(entry.kind.upper(), entry.name, properties), *(("NODE", end, ()) for end in entry.end_labels)]
        for subject in subjects:
            if unseen := hidden(rights.privileges, *subject):
                raise GraphEtlError(
                    f"This user may not read {unseen}, so each load would write the same rows again. This asset wrote "
                    "nothing. Grant the user MATCH {*} on them, and revoke any DENY."
                )
    wanted = {index: "CONSTRAINT" if index.is_constraint else "INDEX" for one in entries for index in indexes_of(one)}
    if all(map(rights.may_create, wanted.values())):
        return
    absent = missing(wanted, definitions(rights.graph))
    if denied := [index for index in absent if not rights.may_create(wanted[index])]:
        privileges = " and ".join(dict.fromkeys(f"CREATE {wanted[index]}" for index in denied))
        statements = "".join(f"\n  {_statement(index.definition)};" for index in denied)
        raise GraphEtlError(
            f"This user may not create what {entries[0].name} needs. This asset wrote nothing. "
            f"Grant the user {privileges}, or have an `architect` run:{statements}"
        )


def _statement(definition: Definition) -> str:
    settings = ", ".join(f"{quote(name)}: {value!r}" for name, value in definition.config.items())
    return creation(definition) + f" OPTIONS {{indexConfig: {{{settings}}}}}" * bool(settings)
