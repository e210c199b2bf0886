"""Show findings in an editor as one types. It needs the `editor` extra.

Tell the editor to run `python language_server.py [model]` for Markdown and plain text.
"""

import asyncio
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path
from pygls.workspace import TextDocument

from tdvae_stories import StoryModel, read_stories
from tdvae_stories.scoring import Finding, Report
from tdvae_stories.storage.dismissals import read_dismissed, write_dismissed

PAUSE = 0.4  # seconds without a keystroke
DISMISS = "tdvae_stories.dismiss"
server = LanguageServer("tdvae-stories", "1", types.TextDocumentSyncKind.Full)
worker = ThreadPoolExecutor(1)
loading = worker.submit(StoryModel.from_pretrained, *sys.argv[1:2])
latest: dict[str, object] = {}
"""A token for each open document's newest check. An older check sees that it is no longer there, and stops."""


class OutdatedError(Exception):
    pass


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
async def on_edit(params: types.DidOpenTextDocumentParams | types.DidChangeTextDocumentParams) -> None:
    await check(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def on_close(params: types.DidCloseTextDocumentParams) -> None:
    latest.pop(params.text_document.uri, None)
    server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(params.text_document.uri, []))


@server.feature(types.TEXT_DOCUMENT_CODE_ACTION)
def offer_to_dismiss(params: types.CodeActionParams) -> list[types.Command]:
    ours = [found for found in params.context.diagnostics if found.source == server.name]
    uri = params.text_document.uri
    return [types.Command("Dismiss this finding", DISMISS, arguments=[uri, it.data]) for it in ours if to_fs_path(uri)]


@server.command(DISMISS)
async def dismiss(uri: str, finding: str) -> None:
    path = Path(to_fs_path(uri) or "")
    write_dismissed(path, read_dismissed(path) | {finding})
    await check(uri)


async def check(uri: str) -> None:
    latest[uri] = token = object()
    document = server.workspace.get_text_document(uri)
    text = document.source
    version = document.version

    def stop_if_outdated(*_: int) -> None:
        if latest.get(uri) is not token:
            raise OutdatedError

    def score() -> list[types.Diagnostic]:
        stop_if_outdated()
        with TemporaryDirectory() as folder:  # a file's suffix says how to read it
            unsaved = Path(folder, "draft.md" if document.language_id == "markdown" else "draft.txt")
            unsaved.write_bytes(text.encode(errors="replace"))
            stories = [story for story in read_stories(unsaved) if story.sentences]
        dismissed = read_dismissed(Path(path)) if (path := to_fs_path(uri)) else set()
        reports = [
            loading.result().score(story, dismissed=dismissed, progress=stop_if_outdated) for story in stories[:1]
        ]
        return [diagnostic(document, report, finding) for report in reports for finding in report.findings]

    await asyncio.sleep(PAUSE)
    try:
        diagnostics = await asyncio.wrap_future(worker.submit(score))
        stop_if_outdated()
    except OutdatedError:
        return
    server.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics, version))


def diagnostic(document: TextDocument, report: Report, finding: Finding) -> types.Diagnostic:
    def position(offset: int) -> types.Position:
        lines = re.split(r"\r\n?|\n", report.text[:offset])
        # Spans count code points, and most editors count UTF-16 units.
        return types.Position(len(lines) - 1, document.position_codec.client_num_units(lines[-1]))

    def between(start: int, end: int) -> types.Range:
        return types.Range(position(start), position(end))

    others = [types.Location(document.uri, between(*finding.related))] if finding.related else []
    return types.Diagnostic(
        between(finding.span[0], report.spans[finding.index + finding.length - 1][1]),
        message=finding.reason,
        severity=types.DiagnosticSeverity.Information,
        code=finding.kind,
        source=server.name,
        related_information=[types.DiagnosticRelatedInformation(place, "The other place") for place in others],
        data=finding.id,
    )


if __name__ == "__main__":
    server.start_io()
