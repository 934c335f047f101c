"""Waiting on a live camera, and an IP camera on loopback."""

import base64
import itertools
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
import pytest

from depthgate.agent.cameras import CameraLost

PATIENCE_S = 20
PART = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"


def next_frame(camera):
    give_up_s = time.monotonic() + PATIENCE_S
    while time.monotonic() < give_up_s:
        with suppress(CameraLost):
            if frame := camera.read(0.05):
                return frame
    pytest.fail("no frame came")


def until_lost(camera, why):
    """The frames that came before the camera was reported lost for this reason."""
    frames, said, give_up_s = [], None, time.monotonic() + PATIENCE_S
    while time.monotonic() < give_up_s:
        try:
            frames.append(camera.read(0.05))
        except CameraLost as error:
            if why in (said := str(error)):
                return list(filter(None, frames))
    pytest.fail(f"never lost for {why!r}, last for {said!r}")


class MjpegCamera(ThreadingHTTPServer):
    """Motion JPEG over HTTP, behind a password. Each picture shows its number, which `taken_s` dates.

    `state` is "live"; "silent", in which it sends nothing; "frozen", in which it repeats its last picture; "congested",
    in which its pictures pile up, to be sent at once afterwards; or "off", in which it hangs up.
    """

    USER, PASSWORD, FPS = "admin", "Sesame4711", 50

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.state, self.connections, self.taken_s = "live", 0, {}
        self._numbers, self._last = itertools.count(), None
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def address(self, password=PASSWORD):
        return f"http://{self.USER}:{password}@127.0.0.1:{self.server_port}/video?token={password}"

    def close(self):
        self.state = "off"
        self.shutdown()
        self.server_close()

    def take(self):
        """A JPEG: red, with its number as black and white stripes along the top."""
        if self.state != "frozen" or self._last is None:
            number = next(self._numbers)
            self.taken_s[number] = time.monotonic()
            picture = np.full((32, 128, 3), (0, 0, 200), np.uint8)
            picture[:16] = 255 * np.repeat(number >> np.arange(16) & 1, 8)[:, None]
            self._last = cv2.imencode(".jpg", picture)[1].tobytes()
        return self._last

    def when_taken_s(self, frame):
        return self.taken_s[int((frame.colour[4, 4::8, 1] > 127) @ (1 << np.arange(16)))]


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_GET(self):
        camera = self.server
        login = base64.b64encode(f"{camera.USER}:{camera.PASSWORD}".encode()).decode()
        is_known = self.headers["Authorization"] == f"Basic {login}"
        self.send_response(200 if is_known else 401)
        self.send_header("WWW-Authenticate", 'Basic realm="camera"')
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        if is_known:
            camera.connections += 1
            with suppress(OSError):
                self._stream(camera)

    def _stream(self, camera):
        waiting = []
        while camera.state != "off":
            time.sleep(1 / camera.FPS)  # the camera's frame rate
            if camera.state != "silent":
                jpeg = camera.take()
                waiting.append(PART % (len(jpeg), jpeg))
            if camera.state != "congested":
                self.wfile.write(b"".join(waiting))
                waiting.clear()

    def log_message(self, *_):
        pass
