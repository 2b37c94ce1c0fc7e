"""Another writer in the same graph. Each function gives Cypher statements."""

from graph_etl_tests.laws.models import SUBLABELS, Node, Relationship

OWN_IDS = [8, 9]  # No source has these.


def draw_additions(dice, model, snapshot):
    """A property, a label and a relationship of the application's own, and one of a type that the model loads."""
    nodes = sorted(each for each in snapshot if isinstance(each, Node))
    relationships = sorted((each for each in snapshot if isinstance(each, Relationship)), key=repr)
    if not nodes:
        return []
    statements = [
        f"MATCH {pattern('n', dice.choice(nodes))} SET n.note = 'app'",
        f"MATCH {pattern('n', dice.choice(nodes))} SET n:Flagged",
    ]
    if relationships:
        one = dice.choice(relationships)
        statements.append(f"MATCH {pattern('a', one.start)}-[r:{one.type}]->{pattern('b', one.end)} SET r.note = 'app'")
    if free := [node for node in nodes if may_attach(model, node.label)]:
        statements.append(
            f"MATCH {pattern('a', dice.choice(free))}, {pattern('b', dice.choice(free))} MERGE (a)-[:LIKES]->(b)"
        )
    mapping = dice.choice(model.relationships)
    ends_are_free = all(may_attach(model, end.label) for end in (mapping.start, mapping.end))
    # Without a scope, a second neighbour would break a cardinality that the model declares.
    # An open set deletes nothing in a type that the application was the first to write.
    is_claimed = mapping.type_from != "open" or any(each.type == mapping.entry for each in relationships)
    if ends_are_free and is_claimed and (mapping.scope or not mapping.cardinality):
        statements += draw_sibling(dice, mapping, snapshot, nodes)
    return [each for each in statements if dice.random() < 0.7]


def may_attach(model, label):
    """Without `detach`, a relationship from outside the model rightly stops a delete."""
    return all(each.detach for each in model.nodes if each.entry == label and each.delete)


def draw_sibling(dice, mapping, snapshot, nodes):
    """A relationship of the mapping's type, between a loaded node and one of the application's."""
    near, far, arrows = mapping.start, mapping.end, ("-", "->")
    if mapping.single_sides == ("end",):
        near, far, arrows = far, near, ("<-", "-")
    loaded = [node for node in nodes if f":{near.label}" in snapshot[node] and node.id not in OWN_IDS]
    own = pattern("b", Node(SUBLABELS.get(far.label, far.label), dice.choice(OWN_IDS)))
    link = f"[:{mapping.entry} {{origin: 'app'}}]".join(arrows)
    return [
        f"MATCH {pattern('a', node)} MERGE {own} SET b:{far.label} MERGE (a){link}(b)"
        for node in dice.sample(loaded, min(len(loaded), 1))
    ]


def withdrawal(model):
    """What a user does when a load refuses to replace relationships that someone else wrote."""
    types = "|".join(sorted({each.entry for each in model.relationships if each.is_implied_to_one}))
    return [f"MATCH ()-[r:{types} {{origin: 'app'}}]->() DELETE r", f"MATCH ()-[r:{types}]->() REMOVE r.note"]


def withdrawal_of_own_nodes(model):
    """A migration rightly leaves a node or relationship under its old name if its scope or key is not the model's."""
    if not any(each.scope or getattr(each, "has_key", False) for each in model.mappings):
        return []
    return [f"MATCH (n {{id: {own}}}) DETACH DELETE n" for own in OWN_IDS]


def pattern(variable, node):
    return f"({variable}:{node.label} {{id: {node.id}}})"
