"""Models of Neo4j's Data Importer, in each of their layouts."""

import csv
import json
import zipfile
from pathlib import Path

import pytest

from graph_etl.errors import GraphEtlError
from graph_etl_tests.infer.models import comments, created, kinds, outcomes, run_init, write
from graph_etl_tests.project import moved

TABLES = {
    "people": "id,name,born,boss,tags,role,height\n1,Ann,2001-02-03,NULL,a|b,staff,1.7\n2,B,,1,,staff,tall\n"
    "2,Bo,,1,,staff,\n,nobody,,,,staff,\n3,Cy,,1,,guest,\n4,Di,,9,,staff,\n"
}
TYPES = {"id": "integer", "name": "string", "born": "datetime", "height": "float"}
FILTER = {"mappingFilter": {"fieldName": "role", "exactMatches": ["staff"]}}


def ref(name):
    return {"$ref": f"#{name}"}


def model(version):
    """People who report to each other, and a label whose file is gone."""
    if not version:
        properties = [{"property": name, "type": kind, "identifier": name} for name, kind in TYPES.items()]
        person = {"label": "Person", "properties": properties, "key": {"properties": ["id"]}}
        reports = {"type": "REPORTS_TO", "sourceNodeSchema": "p", "targetNodeSchema": "p", "properties": []}
        fields = {"mappings": [{"field": name} for name in TYPES], **FILTER}
        ends = {"sourceMappings": [{"field": "id"}], "targetMappings": [{"field": "boss"}], "fileSchema": "people.csv"}
        nodes = {"p": {"fileSchema": "people.csv", **fields}, "g": {"fileSchema": "gone.csv", **fields}}
        schemas = {"nodeSchemas": {"p": person, "g": person | {"label": "Gone"}}, "relationshipSchemas": {"r": reports}}
        mappings = {"nodeMappings": nodes, "relationshipMappings": {"r": ends}}
        return {"dataModel": {"graphModel": schemas, "mappingModel": mappings}}
    types = {name: {"type": kind} for name, kind in TYPES.items()} | {
        "tags": {"type": "array", "items": {"type": "string"}}
    }
    properties = [{"$id": name, "token": name, "type": kind} for name, kind in types.items()]
    schema = {
        "nodeLabels": [{"$id": "P", "token": "Person", "properties": properties}, {"$id": "G", "token": "Gone"}],
        "relationshipTypes": [{"$id": "R", "token": "REPORTS_TO"}],
        "nodeObjectTypes": [{"$id": "p", "labels": [ref("P")]}, {"$id": "g", "labels": [ref("G")]}],
        "relationshipObjectTypes": [{"$id": "r", "type": ref("R"), "from": ref("p"), "to": ref("p")}],
        "indexes": [{"$id": "i", "indexType": "default", "nodeLabel": ref("P"), "properties": [ref("name")]}],
    }
    table = {"tableSchema": ref("t")} if version == 1 else {"tableName": "people.csv"}
    key, ends = {"keyProperty": ref("id")}, {"fromMapping": {"fieldName": "id"}, "toMapping": {"fieldName": "boss"}}
    if version == 3:
        key, ends = {"keyProperties": [ref("id")]}, {"fromMappings": {"#id": "id"}, "toMappings": {"#id": "boss"}}
    fields = [{"property": ref(name), "fieldName": name} for name in types]
    mappings = {
        "dataSourceSchema": {"tableSchemas": [{"$id": "t", "name": "people.csv"}]},
        "nodeMappings": [
            {"node": ref("p"), "propertyMappings": fields, **table, **FILTER},
            {"node": ref("g"), "tableName": "gone.csv"},
        ],
        "relationshipMappings": [{"relationship": ref("r"), **table, **ends}],
    }
    parts = {
        "graphSchemaRepresentation": {"graphSchema": schema},
        "graphSchemaExtensionsRepresentation": {"nodeKeyProperties": [{"node": ref("p"), **key}]},
        "graphMappingRepresentation": mappings,
    }
    return {"dataModel": parts}


@pytest.mark.parametrize("version", range(4))
def test_a_model_loads_as_in_the_data_importer(version):
    text = json.dumps(model(version))
    if version % 2:
        with zipfile.ZipFile("model.zip", "w") as archive:
            archive.writestr("neo4j_importer_model.json", text)
            archive.writestr("people.csv", TABLES["people"])
    else:
        write(**TABLES)
        Path("model.json").write_text(text)
    assert "height of people.csv stays text" in run_init(["model.json", "model.zip", ".", "model.zip"][version])
    found = outcomes()
    assert moved(found["Person"]) == {"read": 6, "created": 3, "duplicates": 1, "filtered": 2}
    assert moved(found["REPORTS_TO"]) == {
        "read": 6,
        "created": 1,
        "duplicates": 1,
        "no_reference": 2,
        "missing_node": 2,
    }
    wanted = {"id": "integer", "name": "string", "born": "zoned_datetime", "height": "string"}
    assert kinds("Person") == wanted | ({"tags": "list<string>"} if version else {})
    assert "Gone of gone.csv: that file is not there" in comments()


def test_a_model_that_cannot_be_used_says_why():
    Path("model.json").write_text(json.dumps(model(3)))
    with pytest.raises(GraphEtlError, match=r"gives no nodes\. Person of people\.csv: that file is not there"):
        run_init("model.json")
    Path("model.json").write_text(json.dumps(model(3)).replace('"$id": "P"', '"$id": "Q"'))
    with pytest.raises(GraphEtlError, match="not a Data Importer model of a layout that init knows: it lacks 'P'"):
        run_init("model.json")


def test_a_public_model(datasets, latest_project):
    if not (folder := datasets / "data-importer").is_dir():
        pytest.skip("there is no data-importer/ among the data sets")
    smells, causes, aliases = (
        list(csv.DictReader((folder / f"{name}.csv").read_text().splitlines()))
        for name in ("smells", "smell-causes", "smell-aliases")
    )
    run_init(folder / "neo4j_importer_model.json")
    assert created() == {"Smell": 71, "Leads to": 48, "Alias": 7}
    latest_project.load()
    assert latest_project.nodes("Smell", "Name") == [
        {"Name": row["Name"], "Page": int(row["Page"]), "Chapter": row["Chapter"], "Type": row["Type"]}
        for row in sorted(smells, key=lambda row: row["Name"])
    ]
    for name, rows in (("Leads to", causes), ("Alias", aliases)):
        assert latest_project.edges(name, key="Name") == sorted((row["Name"], row["Base Name"]) for row in rows)
