"""An SVG chart: a line for each table, with a dot for each of its ratios, on a log scale."""

import math
from html import escape

WIDTH, LEFT, RIGHT, TOP, LINE = 760, 240, 24, 34, 24
"""In pixels."""
MET, MISSED, INK, FAINT = "#2a6fbb", "#d9541e", "#24292f", "#d8dee4"
LEGEND = "A dot is a row, and a bar its target. ◆ is the mean, and ◇ its target. Orange is a miss."


def draw(tables):
    ratios = [row.ratio for table in tables for row in table.rows]
    targets = [each for t in tables for each in (t.each_target, t.mean_target) if each]
    powers = [math.log2(each) for each in (*ratios, *targets, 0.5, 2)]
    low, high = math.floor(min(powers)), math.ceil(max(powers))
    bottom = TOP + LINE * len(tables)

    def x_of(ratio):
        return round(LEFT + (math.log2(ratio) - low) / (high - low) * (WIDTH - LEFT - RIGHT), 1)

    shapes = ['<rect width="100%" height="100%" fill="white"/>']
    for power in range(low, high + 1):
        x, colour = x_of(2**power), FAINT if power else INK
        label = f"{2**power}x" if power >= 0 else f"1/{2**-power}"
        shapes.append(f'<path d="M{x} {TOP - 6}V{bottom}" stroke="{colour}"/>')
        shapes.append(_text(x, TOP - 12, label, "middle"))
    for number, table in enumerate(tables):
        shapes += _line(table, TOP + LINE * number + LINE // 2, x_of)
    shapes.append(_text(WIDTH - RIGHT, bottom + 22, LEGEND, "end"))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 34}" '
        f'font-family="sans-serif" font-size="13" fill="{INK}">\n'
        + "\n".join(shapes)
        + "\n</svg>\n"
    )


def _text(x, y, text, anchor):
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def _line(table, y, x_of):
    yield _text(LEFT - 12, y + 4, table.title, "end")
    if table.each_target:
        yield f'<path d="M{x_of(table.each_target)} {y - 8}v16" stroke="{INK}" stroke-width="3"/>'
    for row in table.rows:
        colour = MISSED if table.is_missed_by(row) else MET
        yield (
            f'<circle cx="{x_of(row.ratio)}" cy="{y}" r="5" fill="{colour}" opacity="0.75">'
            f"<title>{escape(row.name)}: {row.ratio:.2f}x</title></circle>"
        )
    if table.mean_target:
        colour = MISSED if table.is_mean_missed else INK
        for ratio, paint in [
            (table.mean_target, f'fill="none" stroke="{INK}"'),
            (table.mean, f'fill="{colour}"'),
        ]:
            yield f'<path d="M{x_of(ratio)} {y - 8}l7 8l-7 8l-7 -8z" {paint}/>'
