"""Where a live colour camera is: a video device, or the address of a stream."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

SCHEMES = ("rtsp", "rtsps", "http", "https")
DEVICE = re.compile(r"/dev/(video[0-9]+|v4l/.+)")
ADDRESS_FORM = "rtsp://user:password@host:port/path, or the same with rtsps, http or https"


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
    if re.search(r"://|:.*@|^\s*(rtsps?|https?)[:;]|\?.*=", source, re.IGNORECASE):
        return _stream_address(source.strip())
    return None


def _stream_address(text: str) -> CameraAddress:
    try:
        parts = urlsplit(text)
        port = parts.port
    except ValueError:
        parts = port = None
    if parts is None or "@" in parts.path + parts.query + parts.fragment:
        if text.lower().startswith(tuple(f"{scheme}://" for scheme in SCHEMES)):
            advice = "in a password, write / as %2F, ? as %3F, # as %23, [ as %5B, ] as %5D and @ as %40"
            raise ValueError(f"the address must be {ADDRESS_FORM}; {advice}")
        raise ValueError(f"the address must be {ADDRESS_FORM}")
    if parts.scheme not in SCHEMES or not parts.hostname:
        raise ValueError(f"the address must be {ADDRESS_FORM}")
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    shown = f"{parts.scheme}://{host}" if port is None else f"{parts.scheme}://{host}:{port}"
    return CameraAddress(shown, parts.scheme + text[len(parts.scheme) :])  # FFmpeg knows schemes in lower case only
