"""The HTML renderer of the report and the web page.

A report is `opening()`, then for each model its `heading()` and its documents, then `closing()`. No piece depends on
the ones before it, and the page has no script and loads nothing.
"""

from importlib.resources import files
from typing import Any

from tachygraph.bundle import Bundle
from tachygraph.formats.html import lines, restoration, spans, words
from tachygraph.formats.html.markup import badge, escape
from tachygraph.results import Entities, Linebreaks, Restoration, Result, Sections
from tachygraph.tasks.base import Text, as_string

_TITLES = {
    "sections": "Sections",
    "entities": "Entities",
    "linebreaks": "Line breaks",
    "restore": "Restoration",
    "embed": "Embeddings",
}
_LEGENDS = {"linebreaks": lines.LEGEND, "restore": restoration.LEGEND, "embed": words.LEGEND}


def stylesheet() -> str:
    return files(__name__).joinpath("style.css").read_text(encoding="utf-8")


def opening(title: str = "tachygraph report") -> str:
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title>\n<style>\n{stylesheet()}</style>\n</head>\n<body>\n"
        f'<header class="masthead"><h1>{escape(title)}</h1></header>\n'
        '<p class="incomplete" role="alert">This report is incomplete: its run has not finished.</p>\n<main>\n'
    )


def closing() -> str:
    return "</main>\n<style>.incomplete { display: none }</style>\n</body>\n</html>\n"


def heading(bundle: Bundle) -> str:
    """Which model made the documents that follow, and how to read them."""
    manifest = bundle.manifest
    facts = [bundle.name, manifest.source, manifest.licence and f"licence: {manifest.licence}"]
    warning = ""
    if manifest.demo is not None:
        warning = (
            '<p class="notice">A tiny model that shows what the output looks like. It is not the published model: '
            f"don't rely on its answers.</p>{_record(manifest.demo)}"
        )
    return (
        f'<header class="model"><h2>{_TITLES[manifest.task]}{_demo_mark(bundle)}</h2>'
        f'<p class="facts">{escape(" · ".join(dict.fromkeys(filter(None, facts))))}</p>{warning}'
        f'<p class="legend">{_LEGENDS.get(manifest.task) or spans.legend(manifest.labels)}</p></header>\n'
    )


def document(bundle: Bundle, name: str, text: Text, result: Result) -> str:
    """`text` is what the model was given: a string, or its words or lines."""
    if isinstance(result, Linebreaks):
        summary, body = lines.draw(text, result)
    elif isinstance(result, Entities):
        summary, body = spans.draw_entities(as_string(text), result, bundle.manifest.labels)
    elif isinstance(result, Sections):
        summary, body = spans.draw_sections(result, bundle.manifest.labels)
    elif isinstance(result, Restoration):
        summary, body = restoration.draw(as_string(text), result)
    else:
        summary, body = words.draw(as_string(text), result)
    return _article(bundle.manifest.task, name, f"{summary}{_demo_mark(bundle)}", body)


def failure(name: str, message: str) -> str:
    """A document that could not be read or run."""
    return _article("failure", name, "not run", f"<p>{escape(message)}</p>")


def _article(kind: str, name: str, summary: str, body: str) -> str:
    title = f'<h3>{escape(str(name))}</h3><span class="summary">{summary}</span>'
    return f'<article class="document {kind}"><header>{title}</header>{body}</article>\n'


def _demo_mark(bundle: Bundle) -> str:
    return "" if bundle.manifest.demo is None else badge("demo model")


def _record(demo: dict[str, Any]) -> str:
    """A demo model's training data and scores."""
    shown = {
        key.replace("_", " "): f"{value:.3g}" if isinstance(value, float) else value for key, value in demo.items()
    }
    items = "".join(f"<dt>{escape(key)}</dt><dd>{escape(str(value))}</dd>" for key, value in shown.items())
    return f"<details><summary>Training data and score</summary><dl>{items}</dl></details>" if items else ""
