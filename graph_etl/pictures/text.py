"""A shape for the terminal, and for Mermaid."""

import re

from graph_etl.pictures.shape import LabelShape, LinkShape, Shape, counted, listed, shown


def terminal(shape: Shape) -> str:
    """Each label with the relationships that leave it."""
    rows = []
    for label in shape.labels:
        key = f"key {', '.join(map(shown, label.key))}" if label.key else ""
        rows.append((f"({shown(label.name)})", counted(label), "; ".join(filter(None, (key, _all(label))))))
        links = [link for link in shape.links if link.start == label.name]
        for link in links:
            branch = "└" if link is links[-1] else "├"
            rows.append((f"  {branch}─{shown(link.type)}─> ({shown(link.end)})", counted(link), _all(link)))
    if not rows:
        return "The graph is empty.\n"
    name_width, count_width = (max(len(row[n]) for row in rows) for n in (0, 1))
    lines = (
        "  ".join(filter(None, (name.ljust(name_width), count.rjust(count_width), rest))) for name, count, rest in rows
    )
    return "".join(f"{line.rstrip()}\n" for line in lines)


def _all(of: LabelShape | LinkShape) -> str:
    return ", ".join(listed(of, len(of.properties)))


def mermaid(shape: Shape) -> str:
    """A flowchart."""
    lines = ["flowchart LR"]
    for label in shape.labels:
        key = [f"<u>{_plain(shown(name))}</u>" for name in label.key]
        parts = [f"<b>{_plain(shown(label.name))}</b>", counted(label), *key, *map(_plain, listed(label))]
        lines.append(f'  {shape.number(label.name)}("{"<br>".join(filter(None, parts))}")')
    for link in shape.links:
        text = "<br>".join(filter(None, (_plain(shown(link.type)), counted(link))))
        lines.append(f'  {shape.number(link.start)} -->|"{text}"| {shape.number(link.end)}')
    return "\n".join(lines) + "\n"


def _plain(text: str) -> str:
    """Text in which Mermaid finds no syntax, HTML or Markdown.

    >>> print(_plain('_a_b "<c>"'))
    #95;a_b #34;#60;c#62;#34;
    """
    return re.sub(r"[^\w …]|^ |(?<![^\W_])_|_(?![^\W_])", lambda found: f"#{ord(found[0])};", text)
