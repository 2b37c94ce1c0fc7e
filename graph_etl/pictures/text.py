"""A shape for the terminal, and for Mermaid."""

import re

from graph_etl.pictures.shape import LabelShape, LinkShape, Shape, count_text, display_name, property_lines


def terminal(shape: Shape) -> str:
    """The shape as plain text: each label with its outgoing relationships."""
    rows = []
    for label in shape.labels:
        key = f"key {', '.join(map(display_name, label.key))}" if label.key else ""
        rows.append(
            (f"({display_name(label.name)})", count_text(label), "; ".join(filter(None, (key, _all_properties(label)))))
        )
        links = [link for link in shape.links if link.start == label.name]
        for link in links:
            branch = "└" if link is links[-1] else "├"
            rows.append(
                (
                    f"  {branch}─{display_name(link.type)}─> ({display_name(link.end)})",
                    count_text(link),
                    _all_properties(link),
                )
            )
    if not rows:
        return "The graph is empty.\n"
    name_width, count_width = (max(len(row[n]) for row in rows) for n in (0, 1))
    lines = (
        "  ".join(filter(None, (name.ljust(name_width), count.rjust(count_width), rest))) for name, count, rest in rows
    )
    return "".join(f"{line.rstrip()}\n" for line in lines)


def _all_properties(item: LabelShape | LinkShape) -> str:
    return ", ".join(property_lines(item, len(item.properties)))


def mermaid(shape: Shape) -> str:
    """The shape as a Mermaid flowchart."""
    lines = ["flowchart LR"]
    for label in shape.labels:
        key = [f"<u>{_escape(display_name(name))}</u>" for name in label.key]
        parts = [
            f"<b>{_escape(display_name(label.name))}</b>",
            count_text(label),
            *key,
            *map(_escape, property_lines(label)),
        ]
        lines.append(f'  {shape.node_id(label.name)}("{"<br>".join(filter(None, parts))}")')
    for link in shape.links:
        text = "<br>".join(filter(None, (_escape(display_name(link.type)), count_text(link))))
        lines.append(f'  {shape.node_id(link.start)} -->|"{text}"| {shape.node_id(link.end)}')
    return "\n".join(lines) + "\n"


def _escape(text: str) -> str:
    """Escape text so that Mermaid finds no syntax, HTML or Markdown in it.

    >>> print(_escape('_a_b "<c>"'))
    #95;a_b #34;#60;c#62;#34;
    """
    return re.sub(r"[^\w …]|^ |(?<![^\W_])_|_(?![^\W_])", lambda found: f"#{ord(found[0])};", text)
