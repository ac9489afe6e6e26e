"""The frame of an HTML report, for a file or the web page.

A report is `opening()`, then for each model an `HtmlWriter`'s heading and documents, then `closing()`. No piece depends
on the ones before it, and the page has no script and loads nothing.
"""

from importlib.resources import files

from tachygraph.formats.html.markup import escape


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


def failure(name: str, message: str) -> str:
    """Render a document that could not be read or run."""
    return article("failure", name, "not run", f"<p>{escape(message)}</p>")


def article(kind: str, name: str, summary: str, body: str) -> str:
    """Render one document. `kind` is its CSS class, and `summary` and `body` are markup."""
    title = f'<h3>{escape(str(name))}</h3><span class="summary">{summary}</span>'
    return f'<article class="document {kind}"><header>{title}</header>{body}</article>\n'
