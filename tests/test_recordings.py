import av
import numpy as np
import pytest
from PIL import Image

from fakes import encode_tones
from screenasr import ScreenASRError, render
from screenasr.bench.synthetic.drawing import draw_slide
from screenasr.bench.synthetic.example import write_recording
from screenasr.cli.common import find_recordings
from screenasr.media.recording import Recording
from support import (
    PLAIN,
    RATE,
    concatenate_audio,
    make_noise,
    make_silence,
    resample_audio,
    split_words,
    synthesize_speech,
    write_media,
)

EDGE = "We put Traefik at the edge."
AMBIGUOUS = "We put traffic|Traefik at the edge."
TITLE, SLIDE = draw_slide("Welcome", []), draw_slide("Routing", ["Traefik at the edge"])


def test_the_track_with_speech_is_selected_and_reported(tdt, tmp_path):
    path = write_media(tmp_path / "obs.mkv", [[(0, make_noise(4, 0.001))], [(0, synthesize_speech(PLAIN))]])
    transcript = tdt.caption(path)
    assert split_words(transcript.text) == split_words(PLAIN)
    assert transcript.notes == ("using audio track 2 of 2",)
    assert tdt.caption(path, audio_track=1).text == ""
    with pytest.raises(ScreenASRError, match="no audio track 3"):
        tdt.caption(path, audio_track=3)


@pytest.mark.parametrize("gains", [(0, 1), (1, -1), (0, 0, 1, 0, 0, 0)])
def test_speech_in_any_channel(tdt, tmp_path, gains):
    path = write_media(
        tmp_path / "talk.m4a",
        [[(0, np.outer(gains, resample_audio(synthesize_speech(PLAIN), 48_000)))]],
        rate=48_000,
    )
    assert split_words(tdt.caption(path).text) == split_words(PLAIN)


@pytest.mark.parametrize(("video_start", "audio_start"), [(0, 5), (100, 100), (100, 103)])
def test_word_times_follow_the_presentation_timeline(fake_captioner, tmp_path, video_start, audio_start):
    speech = encode_tones(PLAIN)
    speech = speech[: len(speech) // 1024 * 1024]
    second_start = len(speech) / RATE + 3  # The gap has no packets.
    frames = [(video_start + second, TITLE) for second in range(15)]
    path = write_media(
        tmp_path / "talk.mkv",
        [[(audio_start, speech), (audio_start + second_start, speech)]],
        frames,
        "pcm_s16le",
    )
    transcript = fake_captioner.caption(path)
    starts = [word.start for word in transcript.words if word.text == "weather"]
    expected_start = (
        fake_captioner.caption(write_media(tmp_path / "alone.wav", [[(0, speech)]], codec="pcm_s16le"))
        .words[1]
        .start
    )
    assert np.allclose(
        starts, np.array([0, second_start]) + expected_start + audio_start - video_start, atol=0.2
    )
    assert "3.0 s is missing" in transcript.notes[0]


def test_a_long_frame_in_a_variable_rate_video_is_read(fake_captioner, tmp_path):
    audio = concatenate_audio(make_silence(20), encode_tones(AMBIGUOUS), make_silence(20))
    path = write_media(tmp_path / "talk.mkv", [[(0, audio)]], [(0, TITLE), (5.5, SLIDE), (36, TITLE)])
    assert [frame.time for frame in Recording(path).iter_frames()] == [0, 1, 6, 7, 36, 37]
    assert "Traefik" in fake_captioner.caption(path).text
    assert "Traefik" not in fake_captioner.caption(path, screen=False).text


def test_a_slide_shown_shortly_after_the_speech_is_used(tdt, tmp_path):
    write_recording(
        path := tmp_path / "talk.mp4",
        [(TITLE, concatenate_audio(synthesize_speech(EDGE), make_silence(4))), (SLIDE, make_silence(2))],
    )
    assert [word.source for word in tdt.caption(path).words if "Traefik" in word.text] == ["ocr"]


def test_static_frames_are_skipped_but_every_change_is_decoded(tmp_path):
    slides = [draw_slide("Plan", ["one more point"] * count) for count in range(4)]
    write_recording(path := tmp_path / "talk.mp4", [(image, make_silence(17.3)) for image in slides])
    frames = list(Recording(path).iter_frames())
    for count, image in enumerate(slides):
        displayed = [frame for frame in frames if frame.time <= 17.3 * count + 1.1][-1]
        assert (np.abs(displayed.image.grey.astype(int) - np.asarray(image.convert("L"))) > 80).sum() < 50
    assert frames[-1].time < 60


@pytest.mark.parametrize("rotation", [90, -90, 180])
def test_display_rotation_is_applied(fake_captioner, tmp_path, rotation):
    stored = SLIDE.rotate(-rotation, expand=True)
    path = write_media(
        tmp_path / "phone.mp4",
        [[(0, encode_tones(AMBIGUOUS))]],
        [(0, stored), (1, stored)],
        rotation=rotation,
    )
    assert "Traefik" in fake_captioner.caption(path).text


def test_webm_with_no_duration(fake_captioner, tmp_path):
    tracks = [[(0, resample_audio(encode_tones(PLAIN), 48_000))]]
    path = write_media(tmp_path / "live.webm", tracks, codec="libopus", rate=48_000, options={"live": "1"})
    assert Recording(path).duration is None
    assert fake_captioner.caption(path).text == PLAIN


def test_a_directory_yields_every_playable_file_whatever_its_suffix(tmp_path):
    tracks = [[(0, make_noise(1))]]
    formats = {"a.weba": "webm", "b.mpga": "mp3", "c.asf": "asf", "d.vob": "vob", "e.part": "ts", "f": "wav"}
    codecs = {"webm": "libopus", "mp3": "libmp3lame", "wav": "pcm_s16le"}
    for name, suffix in formats.items():
        write_media(tmp_path / f"media.{suffix}", tracks, codec=codecs.get(suffix, "mp2")).rename(
            tmp_path / name
        )
    (tmp_path / "g-damaged.mp4").write_text("reported, not skipped")
    (tmp_path / ".hidden.wav").write_bytes((tmp_path / "f").read_bytes())
    (tmp_path / "list.ffconcat").write_text("ffconcat version 1.0\nfile b.mpga\n")
    (tmp_path / "list.m3u8").write_text(
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nb.mpga\n#EXT-X-ENDLIST\n"
    )
    (tmp_path / "module.al").write_text("FFmpeg's suffix for raw A-law samples.\n" * 100)
    (tmp_path / "empty.srt").touch()
    SLIDE.save(tmp_path / "slide.png")
    assert [path.name for path in find_recordings([tmp_path])] == [*formats, "g-damaged.mp4"]


def test_cover_art_is_not_a_screen(tmp_path):
    with av.open(str(path := tmp_path / "song.flac"), "w") as container:
        audio_stream, cover = container.add_stream("flac", RATE, layout="mono"), container.add_stream("png")
        cover.cctx.width, cover.cctx.height, cover.cctx.pix_fmt = *SLIDE.size, "rgb24"
        cover.disposition = av.stream.Disposition.attached_pic.value
        container.mux([*cover.encode(av.VideoFrame.from_image(SLIDE)), *cover.encode(None)])
        frame = av.AudioFrame.from_ndarray(encode_tones(AMBIGUOUS)[None], "fltp", "mono")
        frame.sample_rate = RATE
        container.mux([*audio_stream.encode(frame), *audio_stream.encode(None)])
    with av.open(str(path)) as container:
        assert container.streams.video
    assert list(Recording(path).iter_frames()) == []


def test_rate_and_size_change_mid_file(fake_captioner, tmp_path):
    small = TITLE.resize((640, 360))
    first = write_media(
        tmp_path / "a.ts", [[(0, encode_tones(PLAIN))]], [(index / 2, small) for index in range(8)]
    )
    tracks = [[(5, np.stack([resample_audio(encode_tones(AMBIGUOUS), 48_000)] * 2))]]
    second = write_media(
        tmp_path / "b.ts", tracks, [(5 + index / 2, SLIDE) for index in range(6)], rate=48_000
    )
    (path := tmp_path / "joined.ts").write_bytes(first.read_bytes() + second.read_bytes())
    assert fake_captioner.caption(path).text == f"{PLAIN} {EDGE}"


@pytest.mark.parametrize(("name", "options"), [("cut.mkv", {}), ("cut.mp4", {"movflags": "faststart"})])
def test_a_truncated_file_yields_its_readable_audio_and_a_note(fake_captioner, tmp_path, name, options):
    path = write_media(
        tmp_path / name, [[(0, concatenate_audio(encode_tones(PLAIN), make_noise(30)))]], options=options
    )
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    transcript = fake_captioner.caption(path)
    assert split_words(transcript.text) == split_words(PLAIN)
    assert "ends early" in transcript.notes[-1]


@pytest.mark.parametrize("seed", range(12))
def test_random_corruption_yields_audio_or_a_one_line_error(tmp_path, seed):
    frames = [(index / 5, SLIDE.resize((320, 180))) for index in range(15)]
    path = write_media(
        tmp_path / f"talk.{('mp4', 'mkv', 'ts')[seed % 3]}", [[(0, encode_tones(PLAIN))]], frames
    )
    data, rng = np.fromfile(path, np.uint8), np.random.default_rng(seed)
    data[rng.integers(0, len(data), 60)] = rng.integers(0, 256, 60)
    data.tofile(path)
    try:
        recording = Recording(path)
        assert all(np.isfinite(block).all() for block in recording.iter_audio_blocks(10))
        assert all(frame.image.grey.ndim == 2 for frame in recording.iter_frames())
    except ScreenASRError as error:
        assert "\n" not in str(error)


def test_a_silent_track_gives_valid_empty_subtitles(fake_captioner, tmp_path):
    transcript = fake_captioner.caption(
        write_media(tmp_path / "quiet.mp4", [[(0, make_silence(3))]], [(0, SLIDE)])
    )
    assert (render(transcript, "srt"), render(transcript, "vtt")) == ("", "WEBVTT\n\n")


def test_non_utf8_metadata_is_accepted(fake_captioner, tmp_path):
    path = write_media(tmp_path / "latin1.mkv", [[(0, encode_tones(PLAIN))]], [(0, SLIDE)])
    data = path.read_bytes()
    # Corrupt a container tag's value and each track's DURATION tag, keeping the element sizes.
    assert b"Lavf" in data and b"00:00:0" in data
    path.write_bytes(data.replace(b"Lavf", b"caf\xe9").replace(b"00:00:0", b"\xff\xfe:00:0"))
    assert fake_captioner.caption(path).text == PLAIN


def test_an_intra_only_video_is_sampled_at_the_interval(tmp_path):
    frames = [(index / 30, Image.new("RGB", (64, 48), (2 * index,) * 3)) for index in range(90)]
    path = write_media(
        tmp_path / "camera.nut", [[(0, make_silence(3))]], frames, "pcm_s16le", video="utvideo"
    )
    sampled = list(Recording(path).iter_frames())
    assert [frame.time for frame in sampled] == [0, 1, 2, 3, 4]
    assert np.allclose([frame.image.grey.mean() for frame in sampled], [0, 60, 120, 178, 178], atol=3)
