"""What the model file and the graph call things.

The rest of the test knows each label, type and property by its first name, and each type in its first direction. So
after a migration the graph must look to it exactly as before, and anything left under an old name shows.
"""

import re
from dataclasses import dataclass, field

TURNED = {"many-to-one": "one-to-many", "one-to-many": "many-to-one"}
KEY_TYPES = {"integer": int, "string": str}


@dataclass
class Naming:
    """`names` and `renamed_from` go by first names, and so does `turned`, the types that point the other way."""

    names: dict = field(default_factory=dict)
    renamed_from: dict = field(default_factory=dict)
    turned: set = field(default_factory=set)
    key_type: str | None = None  # Of the columns `id` and `ref`, once the model declares it anew.

    def now(self, first):
        return self.names.get(first, first)

    def first(self, now):
        firsts = {name: first for first, name in self.names.items()}
        return firsts.get(now, f"old {now}" if now in self.names else now)

    def first_id(self, stored):
        assert type(stored) is KEY_TYPES[self.key_type or "integer"]
        return int(stored)

    def asset(self, name):
        return "/".join(map(self.now, name.split("/")))

    def source(self, content):
        types = dict.fromkeys(["id", "ref"], self.key_type)
        return content | {"columns": content.get("columns", {}) | types} if self.key_type else content

    def mapping(self, entry, content):
        """A mapping's keys, as the model file has them now."""
        content = dict(content)
        for key in content.keys() & {"key", "properties", "from", "to"}:
            content[key] = {self.now(name): column for name, column in content[key].items()}
        if "labels" in content:
            content["labels"] = [self.now(each) if isinstance(each, str) else each for each in content["labels"]]
        if entry in self.turned:
            content["from"], content["to"] = content["to"], content["from"]
            if content.get("cardinality") in TURNED:
                content["cardinality"] = TURNED[content["cardinality"]]
        return content | ({"renamed_from": self.renamed_from[entry]} if entry in self.renamed_from else {})

    def cypher(self, statement):
        """A statement of the application, for the graph as it is now."""

        def link(found):
            is_turned = re.search(r":(\w+)", found[2])[1] in self.turned
            return f"{'<' * (not found[1])}-[{found[2]}]-{'>' * (not found[3])}" if is_turned else found[0]

        def key(found):
            return f"{{{self.now('id')}: {KEY_TYPES[self.key_type or 'integer'](found[1])!r}}}"

        statement = re.sub(r"\{id: (\d+)\}", key, re.sub(r"(<?)-\[(.*?)\]-(>?)", link, statement))
        return re.sub(r"(?<=[:|])\w+", lambda found: self.now(found[0]), statement)
