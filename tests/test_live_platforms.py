"""`screenasr live` on Windows, macOS and Wayland, whose system calls are mocked."""

import ctypes
import platform
import threading
from pathlib import Path
from types import SimpleNamespace

import mss
import mss.darwin
import numpy as np
import pytest
import srt
from mss.screenshot import ScreenShot

from screenasr.cli.live_session import save_incrementally
from screenasr.errors import MediaError
from screenasr.media.sources import ScreenCapture
from screenasr_client import Final, Progress


def make_final(text, start):
    word = {"text": text, "start": start, "end": start + 1, "confidence": 1, "source": None}
    return Final(
        text=text, start=start, end=start + 1, words=[word], offset=start + 1, audio_offset=start + 1
    )


def read_cues(path):
    return [cue.content for cue in srt.parse(path.read_text())]


@pytest.fixture
def locked_paths(monkeypatch):
    """Windows cannot replace a file that a reader has opened without FILE_SHARE_DELETE."""
    paths, replace_file = set(), Path.replace

    def replace_unless_locked(source, target):
        if target in paths:
            raise PermissionError(13, "Access is denied")
        return replace_file(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_locked)
    monkeypatch.setattr("screenasr.cli.live_session._SAVE_INTERVAL_FACTOR", 0)
    return paths


def test_saving_resumes_when_a_reader_closes_the_file(tmp_path, locked_paths, capsys):
    progress = Progress(offset=9, audio_offset=9, lag=0, shedding="nothing", frames_dropped=0)
    path = tmp_path / "talk.srt"
    events = save_incrementally([make_final("One.", 0), make_final("Two.", 4), progress, progress], path)
    next(events)
    locked_paths.add(path)
    assert (next(events).text, next(events), read_cues(path)) == ("Two.", progress, ["One."])
    locked_paths.clear()
    next(events)
    assert read_cues(path) == ["One.", "Two."]
    assert (list(events), list(tmp_path.iterdir())) == ([], [path])
    assert capsys.readouterr().err == f"cannot write {path}: Access is denied; retrying\n"


def test_a_file_that_stays_open_is_saved_under_an_unused_name(tmp_path, locked_paths, capsys):
    locked_paths.add(path := tmp_path / "talk.srt")
    (tmp_path / "talk.1.srt").write_text("an earlier talk")
    assert len(list(save_incrementally([make_final("One.", 0), make_final("Two.", 4)], path))) == 2
    assert read_cues(tmp_path / "talk.2.srt") == ["One.", "Two."]
    assert (tmp_path / "talk.1.srt").read_text() == "an earlier talk"
    assert capsys.readouterr().err.endswith(f"wrote {tmp_path / 'talk.2.srt'} instead\n")


@pytest.fixture
def retina_display(monkeypatch):
    """mss's own macOS backend, on a mock of Core Graphics with a white display of 2 pixels per point."""

    def create_image(rect, list_option, window_id, image_options):
        scale = 1 if image_options & mss.darwin.kCGWindowImageNominalResolution else 2
        width, height = int(scale * rect.size.width), int(scale * rect.size.height)
        data = ctypes.create_string_buffer(b"\xff" * 4 * width * height, 4 * width * height)
        return SimpleNamespace(width=width, height=height, data=data)

    core_graphics = SimpleNamespace(
        CGWindowListCreateImage=create_image,
        CGImageGetWidth=lambda image: image.width,
        CGImageGetHeight=lambda image: image.height,
        CGImageGetBytesPerRow=lambda image: 4 * image.width,
        CGImageGetBitsPerPixel=lambda _: 32,
        CGImageGetDataProvider=lambda image: image,
        CGDataProviderCopyData=lambda image: image,
        CFDataGetBytePtr=lambda image: image.data,
        CFDataGetLength=lambda image: len(image.data),
        CFRelease=lambda _: None,
    )
    backend = mss.darwin.MSSImplDarwin
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(backend, "__init__", lambda self, **_: super(backend, self).__init__())
    monkeypatch.setattr(backend, "core", core_graphics)
    monkeypatch.setattr(
        backend, "monitors", lambda _: [{"left": 0, "top": 0, "width": 144, "height": 90}] * 2
    )


def test_a_retina_display_is_captured_in_pixels_and_masked_in_points(retina_display):
    capture = ScreenCapture(1, (10, 10, 100, 50), ignored_regions=[(60, 20, 30, 10)])
    image, _ = next(capture.iter_frames(threading.Event()))
    expected_mask = np.zeros((100, 200), bool)
    expected_mask[40:60, 120:180] = True
    assert np.array_equal(np.asarray(image.convert("L")) < 255, expected_mask)


def install_x11_mock(monkeypatch, session_type, failing_call=None, level=0):
    class MockGrabber:
        monitors = [{"left": 0, "top": 0, "width": 8, "height": 4}] * 2

        def __enter__(self):
            if failing_call == "connect":
                raise mss.ScreenShotError("Cannot connect to display")
            return self

        def __exit__(self, *_):
            pass

        def grab(self, box):
            if failing_call == "grab":
                raise mss.ScreenShotError("X11 Protocol Error: BadMatch")
            return ScreenShot(bytearray([level] * 4 * box["width"] * box["height"]), box)

    monkeypatch.setattr(mss, "MSS", MockGrabber)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    monkeypatch.setenv("XDG_SESSION_TYPE", session_type)


@pytest.mark.parametrize("failing_call", ["connect", "grab", None], ids=["no-xwayland", "rootless", "black"])
def test_a_wayland_failure_points_to_the_page(monkeypatch, failing_call):
    install_x11_mock(monkeypatch, "wayland", failing_call)
    with pytest.raises(MediaError, match=r"Wayland.*`screenasr serve`.*page.*--no-screen"):
        ScreenCapture(1, None)


def test_an_x11_failure_names_its_own_cause(monkeypatch):
    install_x11_mock(monkeypatch, "x11", "grab")
    with pytest.raises(MediaError, match=r"^cannot capture the screen \(X11 .* BadMatch\); --no-screen"):
        ScreenCapture(1, None)


@pytest.mark.parametrize(("session_type", "level"), [("x11", 0), ("wayland", 200)])
def test_a_working_x_server_is_captured_in_any_session(monkeypatch, session_type, level):
    install_x11_mock(monkeypatch, session_type, level=level)
    image, _ = next(ScreenCapture(1, None).iter_frames(threading.Event()))
    assert image.getcolors() == [(32, (level,) * 3)]
