"""The ratios to the peers, as an SVG bar chart on a logarithmic axis."""

import math
from html import escape

_COLOURS = ("#4f46e5", "#0d9488")
_LEFT, _WIDTH, _ROW, _TOP = 360, 420, 36, 44
_TICKS = (0.5, 1, 2, 5, 10, 20)


def _x(ratio):
    return _LEFT + _WIDTH * math.log(max(ratio, _TICKS[0]) / _TICKS[0]) / math.log(_TICKS[-1] / _TICKS[0])


def _text(x, y, words, anchor="start"):
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(labels, ratios):
    """`labels` holds each row's title and target; `ratios`, each database's figures."""
    bottom = _TOP + _ROW * len(labels)
    parts = [_text(12, 22, "Times as fast as Restate. The black mark is the target.")]
    for tick in _TICKS:
        parts.append(f'<path d="M{_x(tick):.0f} {_TOP - 4}V{bottom}" stroke="{"#888" if tick == 1 else "#e4e4e7"}"/>')
        parts.append(_text(_x(tick), bottom + 16, f"{tick:g}×", "middle"))
    for series, (kind, figures) in enumerate(ratios.items()):
        colour, legend = _COLOURS[series], _LEFT + 220 + 90 * series
        parts += [f'<rect x="{legend}" y="12" width="12" height="12" fill="{colour}"/>', _text(legend + 16, 22, kind)]
        for row, ratio in enumerate(figures):
            y, (start, end) = _TOP + _ROW * row + 14 * series, sorted((_x(1), _x(ratio)))
            parts.append(f'<rect x="{start:.0f}" y="{y}" width="{end - start:.0f}" height="12" fill="{colour}"/>')
            parts.append(_text(max(end, _x(labels[row][1])) + 6, y + 10, f"{ratio:.1f}×"))
    for row, (title, target) in enumerate(labels):
        parts.append(_text(_LEFT - 8, _TOP + _ROW * row + 17, title, "end"))
        parts.append(f'<path d="M{_x(target):.0f} {_TOP + _ROW * row - 2}v30" stroke="#000" stroke-width="2"/>')
    size = f'viewBox="0 0 {_LEFT + _WIDTH + 60} {bottom + 28}" font-family="sans-serif" font-size="12"'
    background = '<rect width="100%" height="100%" fill="#fff"/>'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', background, *parts, "</svg>\n"])
