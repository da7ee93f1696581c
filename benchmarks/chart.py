"""The throughput chart. It has no background, and colours that show on white and on black alike."""

from xml.sax.saxutils import escape

_WIDTH, _MARGIN, _ROW, _LONGEST_BAR = 720, 8, 52, 620
_TEXT, _OURS, _OTHERS = "#757d87", "#2f81f7", "#8c959f"


def draw(rates, ours):
    """`rates` maps each contender's label to its events a second."""
    title = "Events a second from a Kafka backlog, one process"
    height = 36 + _ROW * len(rates)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}" viewBox="0 0 {_WIDTH} {height}" '
        f'role="img" font-family="system-ui, sans-serif" font-size="15" fill="{_TEXT}">',
        f"<title>{title}</title>",
        f'<text x="{_MARGIN}" y="20" font-size="17" font-weight="600">{title}</text>',
    ]
    for number, (label, rate) in enumerate(sorted(rates.items(), key=lambda item: -item[1])):
        top, length = 52 + number * _ROW, max(2, _LONGEST_BAR * rate / max(rates.values()))
        style = f' font-weight="600" fill="{_OURS}"' if label == ours else ""
        colour = _OURS if label == ours else _OTHERS
        parts += [
            f'<text x="{_MARGIN}" y="{top}"{style}>{escape(label)}</text>',
            f'<rect x="{_MARGIN}" y="{top + 7}" width="{length:.1f}" height="20" rx="2" fill="{colour}"/>',
            f'<text x="{2 * _MARGIN + length:.1f}" y="{top + 22}"{style}>{rate:,.0f}</text>',
        ]
    return "\n".join([*parts, "</svg>", ""])
