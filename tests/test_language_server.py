"""The example language server, through a real client of the protocol."""

import asyncio
import sys
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient

SERVER = Path(__file__).parents[1] / "examples" / "language_server.py"
DRAFT = "<!-- Then Marien sat. -->\r\n\r\n" + "So Marian came. " * 3 + "\r\n\r\n😀 Café, née 𝒜. Then Marion left."


def shown(place):
    """What an editor that counts UTF-16 units would underline."""
    line = DRAFT.split("\r\n")[place.start.line].encode("utf-16-le")
    return line[2 * place.start.character : 2 * place.end.character].decode("utf-16-le")


def test_findings_follow_the_typing_and_can_be_dismissed(model, tmp_path):
    model.config.scoring.calibration.threshold = 1  # so that only the exact checks find anything
    model.save_pretrained(tmp_path / "model")
    uri = (tmp_path / "draft.md").as_uri()

    async def edit():
        client, published = LanguageClient("test", "1"), asyncio.Queue()

        @client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def on_diagnostics(params):
            published.put_nowait(params)

        def type_(version, text):
            document = types.VersionedTextDocumentIdentifier(version, uri)
            change = types.TextDocumentContentChangeWholeDocument(text)
            client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

        await client.start_io(sys.executable, str(SERVER), str(tmp_path / "model"))
        await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
        client.text_document_did_open(types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "markdown", 1, "")))
        assert not (await published.get()).diagnostics
        type_(2, DRAFT[:-3])
        type_(3, DRAFT)
        latest = await published.get()
        (found,) = latest.diagnostics
        assert (latest.version, found.code, shown(found.range)) == (3, "name", "Then Marion left.")
        assert shown(found.related_information[0].location.range) == "Marian"
        asked = types.CodeActionParams(types.TextDocumentIdentifier(uri), found.range, types.CodeActionContext([found]))
        (action,) = await client.text_document_code_action_async(asked)
        await client.workspace_execute_command_async(types.ExecuteCommandParams(action.command, action.arguments))
        assert not (await published.get()).diagnostics
        await client.shutdown_async(None)
        client.exit(None)
        await client.stop()

    asyncio.run(asyncio.wait_for(edit(), 240))
    assert not (tmp_path / "draft.md").exists()
