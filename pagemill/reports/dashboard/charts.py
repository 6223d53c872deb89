"""Charts as SVG. Prefect's older UI draws no Mermaid, and both UIs show an SVG image."""

from collections.abc import Callable, Sequence
from itertools import count
from xml.etree.ElementTree import Element, SubElement, tostring

import leather

from pagemill.reports.dashboard.series import Series

WIDTH, HEIGHT, TITLE_HEIGHT, BAR_HEIGHT = 288, 125, 34, 22
GUTTER = 24
MOST_BARS = 8
BLUE, RED, GREY = "#3b82f6", "#e5484d", "#767c87"
_BAD_OUTCOMES = {"error", "crash", "outage", "too late"}

# An image cannot see the page's theme, so these must stand out on both white and near-black.
vars(leather.theme).update(
    background_color="none",
    label_color=GREY,
    tick_color="#8882",
    zero_color="#888",
    tick_font_family="sans-serif",
    tick_font_size=12,
    tick_font_char_height=12,
    tick_font_char_width=7,
    margin=0.025,
)


def draw(timelines: Sequence[Series], breakdowns: Sequence[Series]) -> str:
    """Draw all charts as one SVG in two columns, as Markdown cannot set images side by side."""
    root, bottoms = Element("svg", xmlns="http://www.w3.org/2000/svg"), [0, 0]
    drawn = [*((s, *_columns(s)) for s in timelines), *((s, *_bars(s)) for s in breakdowns)]
    for series, chart, height in drawn:
        side = bottoms.index(top := min(bottoms))
        corner = f"translate({side * (WIDTH + GUTTER)} {top + TITLE_HEIGHT})"
        place = SubElement(root, "g", transform=corner)
        font = {"font-family": "sans-serif", "font-size": "14", "font-weight": "bold"}
        SubElement(place, "text", font, x="4", y="-9", fill=GREY).text = series.title
        place.append(chart.to_svg_group(WIDTH, height))
        bottoms[side] += TITLE_HEIGHT + height
    width, height = 2 * WIDTH + GUTTER, max(bottoms)
    root.attrib |= {"width": str(width), "height": str(height), "viewBox": f"0 0 {width} {height}"}
    return tostring(root, encoding="unicode")


def _columns(series: Series) -> tuple[leather.Chart, int]:
    labels, values = zip(*series.points, strict=True)
    # By position, since a time of day can come twice.
    places = [str(place) for place in range(len(labels))]
    chart = leather.Chart()
    chart.add_columns(list(zip(places, values, strict=True)), fill_color=BLUE)
    chart.set_x_scale(leather.Ordinal(places))
    # Counted from near the end, where a label still has room on its right.
    labelled = places[-1 - len(places) // 12 :: -max(len(places) // 4, 1)]
    chart.add_x_axis(labelled, _format(lambda place: labels[int(place)]))
    top = _round_up(max(values))
    chart.set_y_scale(_Linear(top))
    chart.add_y_axis([0, top // 2, top], _format(_short))
    return chart, HEIGHT


def _bars(series: Series) -> tuple[leather.Chart, int]:
    """Make a bar chart. Each label has the bar's value, since a small bar is too thin to see."""
    points = series.points[:MOST_BARS]
    places = [str(place) for place in range(len(points))]
    labels = [f"{name[:16]}: {value:,.0f}" for name, value in points]
    chart = leather.Chart()
    chart.add_bars(
        [(value, place) for place, (_, value) in zip(places, points, strict=True)],
        fill_color=lambda bar: RED if points[int(bar.y)][0] in _BAD_OUTCOMES else BLUE,
    )
    chart.set_x_scale(_Linear(max(value for _, value in points)))
    chart.add_x_axis([0], _format(lambda _: ""))
    chart.set_y_scale(leather.Ordinal(places[::-1]))
    chart.add_y_axis(places, _format(lambda place: labels[int(place)]))
    return chart, BAR_HEIGHT * len(points) + 32


class _Linear(leather.Scale):  # type: ignore[misc]
    """A scale from zero to exactly `top`. The library's own would round both ends."""

    def __init__(self, top: float) -> None:
        self._top = top

    def contains(self, value: float) -> bool:
        return 0 <= value <= self._top

    def project(self, value: float, start: float, end: float) -> float:
        return round(start + (end - start) * value / self._top, 1)


def _round_up(value: float) -> int:
    """Round up to a number whose half is round too, for the axis's middle label."""
    tops = (step * 10**power for power in count() for step in (2, 4, 6, 8, 10))
    return int(next(top for top in tops if top >= value))


def _short(value: int) -> str:
    for size, suffix in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return str(value)


def _format(label: Callable[..., str]) -> Callable[..., str]:
    return lambda value, *_: label(value)
