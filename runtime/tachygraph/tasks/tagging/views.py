"""The colours of labels, on a terminal and in HTML."""

import colorsys
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from tachygraph.formats.html import escape
from tachygraph.formats.write.report import HtmlWriter
from tachygraph.formats.write.terminal import TerminalWriter
from tachygraph.tasks.tagging import split_label


def hues(labels: Sequence[str]) -> defaultdict[str, int]:
    """Give each label a hue. Steps of the golden angle keep any number of them apart."""
    kinds = sorted({split_label(label)[1] for label in labels} - {"O"})
    return defaultdict(int, {kind: round(250 + 137.508 * index) % 360 for index, kind in enumerate(kinds)})


class SpanTerminal(TerminalWriter):
    @cached_property
    def styles(self) -> dict[str, str]:
        """Each label's style is black on a light colour, which reads well on any background."""
        styles = {}
        for label, hue in hues(self.bundle.manifest.labels).items():
            red, green, blue = (round(255 * part) for part in colorsys.hls_to_rgb(hue / 360, 0.78, 0.75))
            styles[label] = f"#000000 on rgb({red},{green},{blue})"
        return styles


class SpanHtml(HtmlWriter):
    def legend(self) -> str:
        keys = hues(self.bundle.manifest.labels).items()
        return " ".join(f'<span class="key" style="--h:{hue}">{escape(kind)}</span>' for kind, hue in keys)
