"""Saves a small table as common programs do. Each function takes names and rows, and gives the file's path."""

import csv
import datetime as dt
from functools import partial
from pathlib import Path

import openpyxl
import pandas as pd


def with_pandas(path, method, names, rows, **options):
    getattr(pd.DataFrame(rows, columns=names), method)(path, **options)
    return path


def as_lines(path, lines, encoding="utf-8", ending="\n"):
    Path(path).write_bytes("".join(line + ending for line in lines).encode(encoding))
    return path


def with_r(names, rows, separator=",", mark=".", corner=('""',), quote='""'):
    """write.csv and its kin: text is quoted, a gap is NA, and each row has its number in front."""

    def field(cell):
        if isinstance(cell, str):
            return '"' + cell.replace('"', quote) + '"'
        return "NA" if cell is None else str(cell).upper() if isinstance(cell, bool) else str(cell).replace(".", mark)

    numbered = ([field(str(number)), *map(field, row)] for number, row in enumerate(rows, 1))
    return as_lines("things.csv", map(separator.join, [[*corner, *map(field, names)], *numbered]))


def as_workbook(names, rows):
    book = openpyxl.Workbook()
    for row in (names, *rows):
        book.active.append(row)
    book.save("things.xlsx")
    return "things.xlsx"


def as_delimited(names, rows, path="things.csv", encoding="utf-8", mark=".", words=("FALSE", "TRUE"), **dialect):
    def field(cell):
        return words[cell] if isinstance(cell, bool) else str(cell).replace(".", mark) if type(cell) is float else cell

    with Path(path).open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows([names, *(map(field, row) for row in rows)])
    return path


def with_mysql(names, rows):
    """mysql --batch: tabs, NULL, and backslashes before what would break a line."""
    escapes = str.maketrans({"\\": "\\\\", "\n": "\\n", "\t": "\\t"})
    fields = (["NULL" if cell is None else str(cell).translate(escapes) for cell in row] for row in (names, *rows))
    return as_lines("things.tsv", map("\t".join, fields))


def with_sqlcmd(names, rows):
    """sqlcmd -W -s'|': a ruler below the header, and a count below the rows."""
    fields = (["NULL" if cell is None else str(cell) for cell in row] for row in rows)
    table = map("|".join, [names, ["-" * len(name) for name in names], *fields])
    return as_lines("things.txt", [*table, "", f"({len(rows)} rows affected)"], ending="\r\n")


SAVERS = {
    "pandas to_csv": partial(with_pandas, "things.csv", "to_csv"),
    "pandas to_csv without the index": partial(with_pandas, "things.csv.gz", "to_csv", index=False),
    "pandas to_excel": partial(with_pandas, "things.xlsx", "to_excel"),
    "pandas to_parquet": partial(with_pandas, "things.parquet", "to_parquet"),
    "pandas to_json": partial(with_pandas, "things.json", "to_json", orient="records", date_format="iso"),
    "R write.csv": with_r,
    "R write.csv2": partial(with_r, separator=";", mark=","),
    "R write.table": partial(with_r, separator=" ", corner=(), quote='\\"'),
    "Excel workbook": as_workbook,
    "Excel CSV": partial(as_delimited, encoding="utf-8-sig"),
    "Excel CSV in German": partial(as_delimited, encoding="cp1252", mark=",", delimiter=";"),
    "Excel Unicode text": partial(as_delimited, path="things.txt", encoding="utf-16", delimiter="\t"),
    "psql --csv": partial(as_delimited, words="ft", lineterminator="\n"),
    "mysql --batch": with_mysql,
    "sqlcmd": with_sqlcmd,
}
# Text that a program saves so that no reader could tell it from other text, or from the end of a row.
UNSAVED = {"sqlcmd": '\n|"', "mysql --batch": '\n\t"', "R write.table": "\\"}

NAMES = ["id", "name", "thing_id", "user_id", "user_name", "shop_id", "code", "price", "Day", "note", "n"]
NAMES += ["Größe (cm)", "a.b", "on", "x: y", "first name", "50%", "it's", "{a}", "#", "row_number"]
TEXTS = ["Ann", "Bo Li", "Köln", "a,b", "a; b", "a|b", 'a "big" box', '"Open', "it's", "two\nlines", "a\tb", "C:\\temp"]
POOLS = [
    [1, 2, 3],
    [*range(-5, 200)],
    [0.5, 2.25, -3.0, 1200.5, 0.00001, 1e16],
    [True, False],
    [dt.date(2024, 1, 2), dt.date(1968, 7, 16)],
    [dt.datetime(2024, 1, 2, 3, 4, 5), dt.datetime(2024, 12, 31, 23, 59)],
    ["007", "12", "A1", "1e5", "+49"],
    TEXTS[:3],
    TEXTS,
]


def draw_table(rng, saver):
    """Names and rows. Any column may have gaps, and any row may repeat."""
    names = rng.sample(NAMES, rng.randint(1, 5))
    unsaved = set(UNSAVED.get(saver, ""))
    # write.table separates by spaces, and does not quote the one in a datetime.
    usable = [pool for pool in POOLS if saver != "R write.table" or type(pool[0]) is not dt.datetime]
    pools = [[cell for cell in rng.choice(usable) if unsaved.isdisjoint(str(cell))] for _ in names]
    gaps = [rng.choice([0, 0, 0.3]) for _ in names]
    rows = [
        [None if rng.random() < share else rng.choice(pool) for pool, share in zip(pools, gaps, strict=True)]
        for _ in range(rng.choice([1, 2, 3, 8]))
    ]
    return names, [*rows, list(map(rng.choice, pools))][:: rng.choice([1, -1])]
