"""Keeps a result's images and files within a provider's limits. What does not fit becomes a note.

An attachment that an API rejects stays in the history, so it would fail every later request too.
"""

from base64 import b64encode
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from toolkit.images import image_size, image_type
from toolkit.messages import File, Image, ToolResult

MAX_IMAGES = 20
MAX_IMAGE_BYTES = 3_750_000
MAX_IMAGE_SIDE = 8_000
MAX_TEXT_BYTES = 500_000  # much more would overflow the context window

IMAGES = ("image/png", "image/jpeg", "image/webp", "image/gif")
PDF = "application/pdf"
TEXT = "text/plain"  # a provider that takes this gets every kind of text under it
WAV = "audio/wav"
MP3 = "audio/mpeg"
DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
PPTX = "application/vnd.openxmlformats-officedocument.presentationml.presentation"

_ALIASES = {
    "audio/x-wav": WAV,
    "audio/wave": WAV,
    "audio/vnd.wave": WAV,
    "audio/mp3": MP3,
    "audio/x-flac": "audio/flac",
    "application/x-pdf": PDF,
}
_TEXT_SUFFIXES = ("/json", "+json", "/xml", "+xml", "yaml", "/toml", "/x-ndjson")


class Limits(NamedTuple):
    """The attachments that a provider takes in one request. The defaults hold for most."""

    media_types: Collection[str] = (*IMAGES, PDF)
    max_bytes: int = 20_000_000  # of all together. As base64, that is within Anthropic's 32 MB a request
    max_file_bytes: int = 20_000_000
    max_files: int = 100


class Budget:
    """What a request has room for, after the messages in `history`.

    Use one for all the results of a request: `[budget.fit(result) for result in results]`.
    """

    def __init__(self, limits: Limits, history: Iterable[object] = ()) -> None:
        self._limits = limits
        self._images = self._files = self._bytes = 0
        for is_image, size in _attachments_in(list(history)):
            self._spend(is_image, size)

    def fit(self, result: ToolResult) -> ToolResult:
        """Return the result with only the attachments that can be sent. Its text tells of the others."""
        if not (result.images or result.files):
            return result
        labelled: list[tuple[str, Image | File]] = []
        labelled += [(f"Image {number}", image) for number, image in enumerate(result.images, 1)]
        labelled += [(f"File {number}", self._relabel(file)) for number, file in enumerate(result.files, 1)]
        lines = [result.content] if result.content else []
        kept = []
        for label, item in labelled:
            if not result.ok or item.media_type not in self._limits.media_types:
                lines.append(f"[{_describe(item)} could not be sent.]")
            elif problem := self._problem(item):
                lines.append(f"[{label} could not be sent: {problem}.]")
            else:
                self._spend(isinstance(item, Image), len(item.data))
                kept.append(item)
        images = tuple(item for item in kept if isinstance(item, Image))
        files = tuple(item for item in kept if isinstance(item, File))
        return replace(result, content="\n".join(lines), images=images, files=files)

    def _relabel(self, file: File) -> Image | File:
        """Give a file the media type by which the provider knows it. Text becomes UTF-8, if it can."""
        media_type, _, parameters = file.media_type.lower().partition(";")
        media_type = _ALIASES.get(media_type.strip(), media_type.strip())
        if media_type == "application/octet-stream":  # which says nothing, so the bytes decide
            media_type = PDF if file.data.startswith(b"%PDF-") else image_type(file.data) or media_type
        if media_type.startswith("image/"):
            return Image(file.data, media_type)
        data = file.data
        if _is_text(media_type) and TEXT in self._limits.media_types:
            data = _as_utf8(data, parameters)
            if media_type not in self._limits.media_types:
                media_type = TEXT
        name = file.name and file.name[-200:].encode(errors="replace").decode()
        return File(data, media_type, name)

    def _problem(self, item: Image | File) -> str | None:
        if not item.data:
            return "it is empty"
        problem = self._image_problem(item) if isinstance(item, Image) else self._file_problem(item)
        if not problem and self._bytes + len(item.data) > self._limits.max_bytes:
            return f"a conversation may hold {_megabytes(self._limits.max_bytes)} of attachments"
        return problem

    def _image_problem(self, image: Image) -> str | None:
        if not image_type(image.data):
            return "its bytes are not an image"
        if len(image.data) > MAX_IMAGE_BYTES:
            return f"it is over {_megabytes(MAX_IMAGE_BYTES)}"
        if size := image_size(image.data):
            if min(size) == 0:
                return "it is empty"
            if max(size) > MAX_IMAGE_SIDE:
                return f"it is {size[0]} by {size[1]} pixels, and a side may have {MAX_IMAGE_SIDE}"
        if self._images >= MAX_IMAGES:
            return f"a conversation may hold {MAX_IMAGES} images"
        return None

    def _file_problem(self, file: File) -> str | None:
        is_text = _is_text(file.media_type)
        limit = MAX_TEXT_BYTES if is_text else self._limits.max_file_bytes
        if len(file.data) > limit:
            return f"it is over {_megabytes(limit)}"
        if is_text and file.data.decode(errors="replace").encode() != file.data:
            return "it is not UTF-8 text"
        if file.media_type == PDF and b"%PDF" not in file.data[:1024]:
            return "its bytes are not a PDF"
        if self._files >= self._limits.max_files:
            return f"a conversation may hold {self._limits.max_files} files"
        return None

    def _spend(self, is_image: bool, size: int) -> None:
        self._images += is_image
        self._files += not is_image
        self._bytes += size


def base64(item: Image | File) -> str:
    return b64encode(item.data).decode()


def data_url(item: Image | File) -> str:
    return f"data:{item.media_type};base64,{base64(item)}"


def _describe(item: Image | File) -> str:
    if isinstance(item, Image):
        return f"An image of type {item.media_type}"
    subject = f"The file {item.name!r}" if item.name else "A file"
    return f"{subject} of type {item.media_type}"


def _megabytes(size: int) -> str:
    return f"{size / 1e6:g} MB"


def _is_text(media_type: str) -> bool:
    return media_type.startswith("text/") or media_type.endswith(_TEXT_SUFFIXES)


def _as_utf8(data: bytes, parameters: str) -> bytes:
    charset = parameters.partition("charset=")[2].partition(";")[0].strip(' "')
    try:
        return data.decode(charset).encode() if charset else data
    except LookupError, ValueError:
        return data


def _attachments_in(value: object) -> Iterator[tuple[bool, int]]:
    """Find the attachments in messages of any format. Yield whether each is an image, and its size."""
    match value:
        case list():
            for item in value:
                yield from _attachments_in(item)
        case {"type": "image" | "image_url" | "input_image"} | {"image": _}:
            yield True, _size(value)
        case {"type": "document" | "file" | "input_file" | "audio" | "input_audio"} | {"document": _}:
            yield False, _size(value)
        case {"inlineData": {"mimeType": str(media_type)}}:
            yield media_type.startswith("image/"), _size(value)
        case {"images": list(images)}:
            yield from ((True, _size(image)) for image in images)
        case dict():  # but not a call's arguments, which may look like anything
            for key in ("content", "output", "parts", "result", "toolResult", "functionResponse"):
                yield from _attachments_in(value.get(key))


def _size(value: object) -> int:
    """Estimate a block's bytes. Nearly all of its text is base64."""
    if isinstance(value, dict):
        return sum(map(_size, value.values()))
    if isinstance(value, str):
        return len(value) * 3 // 4
    return len(value) if isinstance(value, bytes) else 0
