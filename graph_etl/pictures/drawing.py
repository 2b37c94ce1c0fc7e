"""A shape as SVG, laid out by Graphviz, which comes inside pygraphviz's wheel."""

import base64
import html
from itertools import cycle

import pygraphviz

from graph_etl.pictures.shape import LabelShape, LinkShape, Shape, count_text, display_name, property_lines

# Beyond so many labels, their properties would leave no room to read anything.
MAX_DETAILED = 30
MAX_LINK_PROPERTIES = 3
FONT = "Helvetica,Arial,sans-serif"
INK, FAINT = "#1f2933", "#5f6b7a"
COLOURS = ["#cfe3ff", "#d3f0d8", "#ffe2bf", "#e6dbff", "#ffd9df", "#cbeff0", "#f5efb8"]
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ margin: 1.5rem; font: 15px {font}; color: {ink}; background: white }}
h1 {{ font-size: 1.3rem }}
input:checked ~ svg {{ max-width: 100%; height: auto }}
svg {{ display: block; margin-top: 1rem }}
</style>
<h1>{title}</h1>
<input type="checkbox" id="fit" checked> <label for="fit">Fit to the window</label>
{svg}</html>
"""


def svg(shape: Shape) -> str:
    """A box for each label, with its key underlined, and an arrow for each link."""
    graph = pygraphviz.AGraph(name="schema", directed=True, strict=False, bgcolor="white", pad="0.2")
    graph.graph_attr.update(rankdir="LR" if _is_small(shape) else "TB", nodesep="0.3", ranksep="0.35")
    graph.node_attr.update(shape="plain", fontname=FONT, fontsize="12", fontcolor=INK)
    graph.edge_attr.update(color=FAINT, fontname=FONT, fontsize="11", fontcolor=INK, arrowsize="0.8")
    is_detailed = len(shape.labels) <= MAX_DETAILED
    for label, colour in zip(shape.labels, cycle(COLOURS)):
        graph.add_node(shape.node_id(label.name), label=_box(label, colour, is_detailed=is_detailed))
    for link in shape.links:
        graph.add_edge(
            shape.node_id(link.start), shape.node_id(link.end), label=_caption(link, is_detailed=is_detailed)
        )
    drawn: str = graph.draw(format="svg", prog="dot").decode()
    return drawn[drawn.index("<svg") :]


def page(shape: Shape, title: str) -> str:
    """The picture as a self-contained HTML page without scripts."""
    return _PAGE.format(title=html.escape(title), font=FONT, ink=INK, svg=svg(shape))


def markdown(shape: Shape) -> str:
    """The picture as an inline Markdown image, in which no name can be taken for markup."""
    return (
        f"![Labels and relationship types](data:image/svg+xml;base64,{base64.b64encode(svg(shape).encode()).decode()})"
    )


def _is_small(shape: Shape) -> bool:
    """Whether the picture can run left to right. Boxes and captions are wide, so only a few fit side by side."""
    return len(shape.labels) <= 6


def _box(label: LabelShape, colour: str, *, is_detailed: bool) -> str:
    count = count_text(label) and f'  <font color="{FAINT}" point-size="11">{count_text(label)}</font>'
    rows = [
        f'<td bgcolor="{colour}"><font point-size="14"><b>{_escape(display_name(label.name))}</b></font>{count}</td>'
    ]
    lines = [*(f"<u>{_escape(display_name(name))}</u>" for name in label.key), *map(_escape, property_lines(label))]
    if is_detailed and lines:
        rows.append(f'<td align="left" balign="left">{"<br/>".join(lines)}<br/></td>')
    table = f'<table border="1" color="{FAINT}" cellborder="0" cellspacing="0" cellpadding="5">'
    return f"<{table}{''.join(f'<tr>{row}</tr>' for row in rows)}</table>>"


def _caption(link: LinkShape, *, is_detailed: bool) -> str:
    details = filter(None, (count_text(link), *(property_lines(link, MAX_LINK_PROPERTIES) if is_detailed else ())))
    lines = [
        _escape(display_name(link.type)),
        *(f'<font color="{FAINT}">{_escape(detail)}</font>' for detail in details),
    ]
    return f'<<table border="0" cellpadding="1"><tr><td>{"<br/>".join(lines)}</td></tr></table>>'


def _escape(text: str) -> str:
    """Escape text for Graphviz, which expands backslashes even in HTML labels and misparses closing brackets."""
    return html.escape(text).replace("\\", "\\\\").replace("]", "&#93;")
