"""The HTML report."""

from typing import Any

from tachygraph.formats import html
from tachygraph.formats.document import Document
from tachygraph.formats.html import badge, escape, passage
from tachygraph.formats.read.base import Failure
from tachygraph.formats.write.base import Writer


class HtmlWriter(Writer):
    """A task's own view overrides `draw` and `legend`."""

    def legend(self) -> str:
        """Return markup that explains how to read the documents."""
        return ""

    def draw(self, document: Document, result: Any) -> tuple[str, str]:
        """Return the markup of a document's summary and body. By default the body has the text and the row's fields."""
        return "", f"{passage(escape(document.whole))}<dl>{_definitions(result.row())}</dl>"

    def heading(self) -> str:
        """Return markup that says which model made the documents that follow."""
        manifest = self.bundle.manifest
        facts = [self.bundle.name, manifest.source, manifest.licence and f"licence: {manifest.licence}"]
        warning = ""
        if manifest.demo is not None:
            warning = (
                '<p class="notice">A tiny model that shows what the output looks like. It is not the published model: '
                f"don't rely on its answers.</p>{_training_record(manifest.demo)}"
            )
        return (
            f'<header class="model"><h2>{escape(self.spec.title or self.spec.name)}{self._demo_mark()}</h2>'
            f'<p class="facts">{escape(" · ".join(dict.fromkeys(filter(None, facts))))}</p>{warning}'
            f'<p class="legend">{self.legend()}</p></header>\n'
        )

    def head(self) -> bytes:
        return (html.opening() + self.heading()).encode()

    def document(self, document: Document, result: Any) -> bytes:
        summary, body = self.draw(document, result)
        return html.article(self.spec.name, str(document.id), summary + self._demo_mark(), body).encode()

    def failure(self, failure: Failure) -> bytes:
        return html.failure(str(failure.id), failure.message).encode()

    def tail(self) -> bytes:
        return html.closing().encode()

    def _demo_mark(self) -> str:
        return "" if self.bundle.manifest.demo is None else badge("demo model")


def _definitions(fields: dict[str, Any]) -> str:
    return "".join(f"<dt>{escape(key)}</dt><dd>{escape(str(value))}</dd>" for key, value in fields.items())


def _training_record(demo: dict[str, Any]) -> str:
    items = _definitions(
        {key.replace("_", " "): f"{value:.3g}" if isinstance(value, float) else value for key, value in demo.items()}
    )
    return f"<details><summary>Training data and score</summary><dl>{items}</dl></details>" if items else ""
