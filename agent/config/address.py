"""Where a live colour camera is: a video device, or the address of a stream."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

SCHEMES = ("rtsp", "rtsps", "http", "https")
DEVICE = re.compile(r"/dev/(video[0-9]+|v4l/.+)")
# A scheme, however mistyped, or a login or a query without one. As a missing path, any of these would be quoted.
MEANT_AS_ADDRESS = re.compile(r"://|:.*@|^\s*(rtsps?|https?)[:;]|\?.*=", re.IGNORECASE)
NOT_AN_ADDRESS = (
    "the address must be like rtsp://user:password@host:port/path, with rtsp, rtsps, http or https; "
    "in a password, write / as %2F, ? as %3F, # as %23, [ as %5B, ] as %5D and @ as %40"
)


@dataclass(frozen=True)
class CameraAddress:
    """As text, a stream's address ends with its host: cameras take a password in the path or the query too."""

    shown: str
    with_password: str = field(repr=False)

    def __str__(self) -> str:
        return self.shown

    @property
    def is_device(self) -> bool:
        return self.shown.startswith("/")

    @property
    def has_timestamps(self) -> bool:
        return self.shown.startswith("rtsp")


def camera_address(source: str) -> CameraAddress | None:
    """None for text that may be a path. No error quotes the text."""
    if re.fullmatch(r"[0-9]{1,3}", source):
        source = f"/dev/video{int(source)}"
    if DEVICE.fullmatch(source):
        return CameraAddress(source, source)
    if MEANT_AS_ADDRESS.search(source):
        return _stream_address(source.strip())
    return None


def _stream_address(text: str) -> CameraAddress:
    try:
        parts = urlsplit(text)
        port = parts.port
    except ValueError:
        raise ValueError(NOT_AN_ADDRESS) from None
    # After a / in a password, the rest of it would be taken for the path, and its beginning for the host.
    if parts.scheme not in SCHEMES or not parts.hostname or "@" in parts.path + parts.query + parts.fragment:
        raise ValueError(NOT_AN_ADDRESS)
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    shown = f"{parts.scheme}://{host}" if port is None else f"{parts.scheme}://{host}:{port}"
    return CameraAddress(shown, parts.scheme + text[len(parts.scheme) :])  # FFmpeg knows schemes in lower case only
