"""Small pieces of HTML for the tasks' views."""

import html
import re

from tachygraph.formats import display

# A browser drops or hides control characters, and a file name can hold surrogates, which UTF-8 can't.
_INVISIBLE = re.compile("[\x00-\x08\x0b\x0e-\x1f\x7f\ud800-\udfff]")


def escape(text: str) -> str:
    """Escape text for an element or a quoted attribute."""
    return _INVISIBLE.sub("\ufffd", html.escape(text))


def passage(markup: str) -> str:
    # The text's language is unknown, and must not be taken for the page's.
    return f'<p class="text" lang="" dir="auto" translate="no">{markup}</p>'


def badge(text: str) -> str:
    return f' <span class="badge">{text}</span>'


def percent(probability: float) -> str:
    return html.escape(display.percent(probability))


def bar(label: str, probability: float) -> str:
    """Return a row of a list of class "bars". `label` is markup."""
    meter = f'<span class="meter"><i style="width:{probability:.1%}"></i></span>'
    return f'<li><span class="name">{label}</span>{meter}<span class="value">{percent(probability)}</span></li>'
