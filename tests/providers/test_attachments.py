"""Images and files go where a format takes them, and become a note where the API would reject them."""

import io
import random
from base64 import b64encode

import PIL.Image
import pytest

from tests.providers.test_formats import CHAT_FORMATS, validate
from toolkit import File, Image, ToolResult
from toolkit.providers import format_results


def picture(width=9, height=9, format="PNG", mode="RGB", **options):
    file = io.BytesIO()
    PIL.Image.new(mode, (width, height)).save(file, format, **options)
    return file.getvalue()


def png(size=0):
    return Image(picture().ljust(size, b"\0"), "image/png")


PDF = File(b"%PDF-1.7 report", "application/pdf", "Q3 report.pdf")
WAV = File(b"RIFF0000WAVEfmt ", "audio/x-wav")
CSV = File("city\nŁódź\n".encode(), "text/csv; charset=utf-8", "cities.csv")
KINDS = [
    {"format": "PNG"},
    {"format": "GIF"},
    {"format": "JPEG"},
    {"format": "JPEG", "progressive": True, "exif": b"Exif\0\0" + picture(format="JPEG")},  # a thumbnail
    {"format": "WEBP"},
    {"format": "WEBP", "lossless": True},
    {"format": "WEBP", "mode": "RGBA"},
]


def result(*items, id="c", **fields):
    images = tuple(item for item in items if isinstance(item, Image))
    files = tuple(item for item in items if isinstance(item, File))
    return ToolResult(id, "fetch", "Here.", images=images, files=files, **fields)


def sent(format, *items, history=()):
    messages = format_results([result(*items)], format, history=history)
    validate(format, results=messages)
    return repr(messages)


def copies(item, text):
    return text.count(b64encode(item.data).decode()) + text.count(repr(item.data))


@pytest.mark.parametrize("kind", [*KINDS, {"format": "BMP"}, {"format": "TIFF"}], ids=str)
def test_the_label_follows_the_bytes(kind):
    assert Image(picture(**kind), "image/jpg").media_type == f"image/{kind['format'].lower()}"


@pytest.mark.parametrize("kind", KINDS, ids=str)
@pytest.mark.parametrize(("width", "height"), [(8000, 2), (2, 8000), (8001, 2), (2, 8001)])
def test_a_side_may_have_8000_pixels(kind, width, height):
    image = Image(picture(width, height, **kind), "image/png")
    text = sent("anthropic", image)
    fits = max(width, height) == 8000
    assert (copies(image, text), f"it is {width} by {height} pixels" in text) == (fits, not fits)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_a_damaged_header_raises_nothing(kind):
    whole, chance = picture(**kind), random.Random(1)
    for end in range(min(len(whole), 200)):
        data = whole[:end] + chance.randbytes(chance.choice([0, 30]))
        assert len(format_results([result(Image(data, "image/png"))], "anthropic")) == 1


@pytest.mark.parametrize("format", CHAT_FORMATS)
def test_an_image_that_would_be_rejected_is_a_note(format):
    bad = [Image(b"", "image/png"), Image(b"<html>", "image/png"), png(3_750_001)]
    text = sent(format, *bad, png(3_750_000), Image(picture(format="BMP"), "image/png"))
    assert [copies(image, text) for image in (*bad[1:], png(3_750_000))] == [0, 0, 1]
    assert (
        "Here.\\n[Image 1 could not be sent: it is empty.]"
        "\\n[Image 2 could not be sent: its bytes are not an image.]"
        "\\n[Image 3 could not be sent: it is over 3.75 MB.]"
        "\\n[An image of type image/bmp could not be sent.]"
    ) in text


def test_mcp_takes_larger_images():
    images = [png(4_000_000), Image(picture(9000, 1), "image/png"), *[png()] * 20]
    [answer] = format_results([result(*images)], "mcp")
    assert [block["type"] for block in answer["content"]] == ["text"] + ["image"] * 22


@pytest.mark.parametrize("format", CHAT_FORMATS)
def test_the_21st_image_of_a_request_or_conversation_is_a_note(format):
    text = repr(format_results([result(*[png()] * 7, id=id) for id in "abc"], format))
    assert copies(png(), text) == 20
    assert text.count("[Image 7 could not be sent: a conversation may hold 20 images.]") == 1
    history = format_results([result(*[png()] * 19, PDF)], format)
    assert copies(png(), sent(format, png(), png(), history=history)) == 1


def test_a_calls_arguments_are_no_attachments():
    call = {"type": "tool_use", "id": "c", "name": "draw", "input": {"content": [{"type": "image"}] * 20}}
    assert copies(png(), sent("anthropic", png(), history=[{"role": "assistant", "content": [call]}])) == 1


@pytest.mark.parametrize("format", CHAT_FORMATS)
def test_all_attachments_together_are_bounded(format):
    large = png(3_000_000)
    history = format_results([result(large, large, large)], format)
    text = repr(format_results([result(*[large] * 4)], format, history=history))
    assert text.count("MB of attachments") == (3 if "gemini" in format else 1)


@pytest.mark.parametrize(
    ("format", "taken"),
    [
        ("openai", [PDF, WAV]),
        ("openai-responses", [PDF, WAV, CSV]),
        ("anthropic", [PDF, CSV]),
        ("gemini", [PDF, WAV, CSV]),
        ("gemini-interactions", [PDF, WAV, CSV]),
        ("bedrock", [PDF, CSV]),
        ("ollama", []),
    ],
)
def test_a_file_is_sent_or_else_named(format, taken):
    for file in (PDF, WAV, CSV, File(b"PK\3\4", "application/zip", "all.zip")):
        text = sent(format, file)
        is_sent = copies(file, text) + text.count("Łódź")
        assert (is_sent, "could not be sent" in text) == (file in taken, file not in taken)
    assert "[The file 'all.zip' of type application/zip could not be sent.]" in text


@pytest.mark.parametrize(
    ("file", "why"),
    [
        (File(b"", "application/pdf"), "it is empty"),
        (File(b"<html>Not found", "application/pdf"), "its bytes are not a PDF"),
        (File(b"%PDF-".ljust(20_000_001), "application/pdf"), "it is over 20 MB"),
        (File(b"x" * 500_001, "application/json"), "it is over 0.5 MB"),
        (File(b"caf\xe9", "text/plain"), "it is not UTF-8 text"),
        (File(b"caf\xe9", "text/plain; charset=nonsense"), "it is not UTF-8 text"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_file_that_would_be_rejected_is_a_note(file, why):
    [message] = format_results([result(file)], "anthropic")
    assert message["content"][0]["content"] == f"Here.\n[File 1 could not be sent: {why}.]"


def test_a_file_goes_as_what_it_is():
    files = [
        File(picture(), "image/jpeg"),
        File(picture(), "application/octet-stream"),
        File(PDF.data, "application/octet-stream"),
        File(b"caf\xe9", 'Text/HTML; charset="latin-1"', "menu\ud83d"),
    ]
    [message] = format_results([result(*files)], "anthropic")
    *_, text = blocks = message["content"][0]["content"][1:]
    assert [block["source"]["media_type"] for block in blocks[:3]] == ["image/png"] * 2 + ["application/pdf"]
    assert (text["source"]["data"], text["title"]) == ("café", "menu?")


def test_a_failure_has_only_words():
    [message] = format_results([result(png(), PDF, ok=False)], "anthropic")
    assert message["content"][0]["content"].count("could not be sent") == 2


def test_bedrock_takes_five_small_documents_under_names_of_their_own():
    large = File(PDF.data.ljust(4_500_001), "application/pdf")
    [message] = format_results([result(large, PDF, PDF, id="a"), result(*[PDF] * 4, id="b.1")], "bedrock")
    blocks = [block for each in message["content"] for block in each["toolResult"]["content"]]
    assert [block["document"]["name"] for block in blocks if "document" in block] == [
        f"Q3 report pdf {suffix}" for suffix in ("a 1", "a 2", "b 1 1", "b 1 2", "b 1 3")
    ]
    assert "over 4.5 MB" in blocks[0]["text"] and "may hold 5 files" in blocks[3]["text"]


@pytest.mark.parametrize("format", ["openai", "openai-responses"])
def test_openai_gets_a_name_that_shows_the_type(format):
    text = sent(format, PDF, File(PDF.data, "application/pdf"))
    assert "'filename': 'Q3 report.pdf'" in text and "'filename': 'file.pdf'" in text
