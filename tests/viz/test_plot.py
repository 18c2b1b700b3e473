import io
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
import torch
from matplotlib.figure import Figure
from PIL import Image, ImageSequence
from support.tiny_models import build_tiny_model
from support.viz_inputs import MARKUP, PHONES, make_estimate, make_tone

from artzoo import InputError, Trajectory
from artzoo.cli import main
from artzoo.core.constants import CHANNELS
from artzoo.models import Architecture, build_model
from artzoo.networks.tacotron import GenerationOutput
from artzoo.phone_files import write_textgrid
from artzoo.viz import animate, plot_attention, plot_channels, save_figure
from artzoo.viz.rendering import render_frames
from artzoo.viz.scene import build_scene
from artzoo.zoo.checkpoint import save_checkpoint

FILE_SIGNATURES = {
    ".png": b"\x89PNG",
    ".svg": b"<?xml",
    ".pdf": b"%PDF",
    ".gif": b"GIF89a",
    ".mp4": b"ftyp",
    ".html": b"<!doctype html>",
}


def read_svg_texts(svg):
    """Matplotlib renders glyphs as paths, preceded by the text in a comment."""
    return re.findall(r"<!-- (.*?) -->", Path(svg).read_text())


def test_plot_contains_all_panels():
    trajectory = make_estimate()
    measured = Trajectory(5 * trajectory.values[:, 6:8] - 20, ("TTx", "TTy"), "mm")
    spectrogram, tier, *rows = trajectory.plot(make_tone(0.5), 16_000, phones=PHONES, measured=measured).axes
    (image,) = spectrogram.images
    assert list(image.get_extent()) == [0, 0.5, 0, 8]
    assert 8 * (1 - image.get_array().mean(1).argmin() / 128) == pytest.approx(2, abs=0.1)
    assert [(text.get_text(), text.get_position()[0]) for text in tier.texts] == [("P", 0.125), ("IY", 0.325)]
    assert [row.get_ylabel() for row in rows] == list(CHANNELS)
    assert [len(row.lines) for row in rows] == [1] * 6 + [2, 2] + [1] * 4
    predicted_line, measured_line = rows[7].lines
    np.testing.assert_array_equal(
        predicted_line.get_xydata(), np.column_stack([trajectory.times, trajectory["TTy"]])
    )
    standardised = (trajectory["TTy"] - trajectory["TTy"].mean()) / trajectory["TTy"].std()
    np.testing.assert_allclose(measured_line.get_ydata(), standardised, atol=1e-4)
    assert "Estimated by some-model, in z units. Dashed: measured" in spectrogram.get_title("left")


def test_plot_tract_variables_over_time_range():
    trajectory = make_estimate()
    (row,) = trajectory.tract_variables().plot(channels=["LA"], start=0.1, end=0.3, measured=trajectory).axes
    assert row.get_xlim() == pytest.approx((0.1, 0.3))
    np.testing.assert_array_equal(*(line.get_ydata() for line in row.lines))
    assert "Dashed: estimated by some-model" in row.get_title("left")
    assert Image.open(io.BytesIO(row.figure._repr_png_())).format == "PNG"


def test_plot_channels_draws_each_series():
    measured = make_estimate().values[:, :3]
    grid = plot_channels(Figure(), CHANNELS[:3], measured, {"before": 2 * measured, "after": 3 * measured})
    assert [axes.get_ylabel() for axes in grid] == list(CHANNELS[:3])
    assert [axes.get_xlabel() for axes in grid] == ["", "time (s)", "time (s)"]
    assert [line.get_label() for line in grid[2].lines] == ["measured", "before", "after"]
    for scale, line in enumerate(grid[2].lines, start=1):
        np.testing.assert_array_equal(line.get_xydata().T, [np.arange(50) / 100, scale * measured[:, 2]])


@pytest.mark.parametrize("suffix", FILE_SIGNATURES)
def test_only_unmodified_output_is_replaced(tmp_path, suffix):
    def write_output(path, **options):
        if suffix in (".png", ".svg", ".pdf"):
            save_figure(make_estimate(4).plot(channels=["TTy"], title=MARKUP), path, **options)
        else:
            animate(make_estimate(4), path, width=120, title=MARKUP, **options)

    write_output(path := tmp_path / f"a{suffix.upper()}")
    write_output(path)
    if suffix == ".png":
        Image.open(path).verify()  # checks every chunk's CRC
    if suffix == ".svg":
        assert not list(ElementTree.parse(path).iterfind(".//{*}img"))
    for contents in (path.read_bytes() + b"\n", b"user data"):
        path.write_bytes(contents)
        with pytest.raises(FileExistsError, match=re.escape(path.name)):
            write_output(path)
        assert path.read_bytes() == contents
    write_output(path, overwrite=True)
    assert FILE_SIGNATURES[suffix] in path.read_bytes()[:32]
    assert list(tmp_path.iterdir()) == [path]
    write_output(path)  # succeeds only if the embedded digest is valid


@pytest.mark.parametrize("seconds", [0.02, 0.33, 0.35, 0.4])
def test_gif_matches_rendered_frames(tmp_path, seconds):
    animate(make_estimate(), tmp_path / "a.gif", make_tone(seconds), 16_000, width=120, phones=PHONES[:1])
    expected_frames = render_frames(
        build_scene(make_estimate(), make_tone(seconds), 16_000, phones=PHONES[:1]), 25, 120
    )
    durations = []
    for frame, expected in zip(
        ImageSequence.Iterator(Image.open(tmp_path / "a.gif")), expected_frames, strict=True
    ):
        durations.append(frame.info["duration"])
        assert np.abs(np.array(frame.convert("RGB"), int) - np.array(expected)).max() < 64
    assert sum(durations) == round(seconds * 1000)
    assert min(durations) >= 20  # browsers lengthen shorter delays


def test_mp4_contains_full_audio(tmp_path, monkeypatch):
    import imageio_ffmpeg

    monkeypatch.setenv("PATH", "")
    animate(make_estimate(), path := tmp_path / "-a: b.mp4", make_tone(0.5), 16_000, width=121)
    metadata, *frames = imageio_ffmpeg.read_frames(path)
    assert len(frames) / metadata["fps"] == 0.5
    assert metadata["duration"] == pytest.approx(0.5, abs=0.03)
    decode_command = [
        imageio_ffmpeg.get_ffmpeg_exe(),
        "-v",
        "error",
        "-i",
        path,
        "-ar",
        "16000",
        "-f",
        "f32le",
        "-",
    ]
    samples = np.frombuffer(subprocess.check_output(decode_command), np.float32)
    assert np.corrcoef(samples[:8000], make_tone(0.5))[0, 1] > 0.95


@pytest.fixture
def phn():
    """A fake autoregressive model that generates 10 frames per phone in 5 decoder steps."""

    def generate_frames(ids):
        values = torch.from_numpy(make_estimate(10 * len(ids)).values)
        return GenerationOutput(values, torch.eye(len(ids)).repeat_interleave(5, 0), True)

    model = build_model(Architecture({"kind": "tacotron"}, phones="untimed"))
    model.network.generate = generate_frames
    return model


def test_attention_is_aligned_with_trajectory(phn):
    measured = replace(make_estimate().in_mm(), model=None)
    measured_axes, weights, estimate_axes = plot_attention(
        phn, phones=["P", "IY"], measured=measured, boundaries=PHONES
    ).axes
    assert [text.get_text() for text in measured_axes.texts] == ["P", "IY"]
    assert [text.get_text() for text in weights.texts] == ["SIL", "P", "IY", "SIL"]
    assert [text.get_position()[0] for text in weights.texts] == pytest.approx([0.045, 0.145, 0.245, 0.345])
    np.testing.assert_array_equal(weights.lines[1].get_ydata(), np.repeat([0, 1, 0, 0], 5))
    np.testing.assert_array_equal(estimate_axes.lines[1].get_ydata(), make_estimate(40)["TTy"])
    assert weights.get_xlim() == estimate_axes.get_xlim()


def test_plot_attention_rejects_invalid_input(phn):
    with pytest.raises(InputError, match="200 phones"):
        plot_attention(phn, phones=["P", "IY"] * 101)
    with pytest.raises(InputError, match="model.*attention"):
        plot_attention(build_tiny_model("paper-ul"), "tea")


def test_trajectory_html_representation():
    values = np.zeros((100_000, 2), np.float32)
    values[777, 0], values[40_000:50_000, 0], values[:, 1] = 9, np.nan, np.nan
    markup = Trajectory(values, ("TTy", "<b>"), model=MARKUP)._repr_html_()
    page = ElementTree.fromstring(f"<div>{markup}</div>")
    text = "".join(page.itertext())
    assert all(part in text for part in (MARKUP, "1000.00 s", "0.0 to 9.0", "<b>no values"))
    assert page.find(".//path").get("d").count("M") == 2
    assert len(markup) < 20_000
    assert "0.00 s" in make_estimate(0)._repr_html_()


def test_model_html_representation():
    model = build_tiny_model("compact-sm")
    model.name = MARKUP
    text = "".join(ElementTree.fromstring(f"<div>{model._repr_html_()}</div>").itertext())
    assert MARKUP in text
    assert f"{model.latency * 1000:.0f} ms" in text


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command next to a.wav and a model, and returns (exit status, stderr)."""
    monkeypatch.chdir(tmp_path)
    save_checkpoint(build_tiny_model("compact-sm"), "model")
    soundfile.write("a.wav", make_tone(0.5), 16_000)
    return lambda command_line: (main([*command_line.split(), "-m", "model"]), capsys.readouterr().err)


def test_plot_command_uses_sibling_files(run_command):
    write_textgrid("a.TextGrid", PHONES)
    make_estimate().save("a.csv")
    assert run_command("plot a.wav -o a.svg --channels TTy") == (0, "Wrote a.svg.\n")
    assert {"a.wav", "P", "IY", "Estimated by model, in z units"} <= set(read_svg_texts("a.svg"))
    make_estimate().in_mm().save("a.csv")
    Path("a.json").unlink()
    assert "probably an estimate" in run_command("plot a.wav -o a.svg --channels TTy")[1]
    assert "Dashed" not in Path("a.svg").read_text()
    Trajectory(make_estimate().in_mm().values + 3, units="mm").save("a.csv", overwrite=True)
    Path("a.json").unlink()
    run_command("plot a.wav -o a.svg --channels TTy --units mm")
    assert read_svg_texts("a.svg").count("TTy") == 1
    assert "Dashed: measured, scaled" in Path("a.svg").read_text()
    run_command("plot a.csv a.wav -o a.svg --channels LA --tract-variables")
    assert {"In mm (measured)", "kHz", "LA", "IY"} <= set(read_svg_texts("a.svg"))


def test_invalid_sibling_files_only_warn(run_command):
    Path("a.TextGrid").write_text("notes")
    Path("a.csv").write_text("word,rating\ntea,5\n")
    status, stderr = run_command("plot a.wav -o a.png --channels TTy")
    assert status == 0
    assert "omitting phones. a.TextGrid" in stderr
    assert "omitting measured EMA. a.csv" in stderr
    assert run_command("plot a.wav -o a.png --phones a.TextGrid")[0] == 1


def test_commands_accept_text_without_audio(run_command, phn, monkeypatch):
    monkeypatch.setattr("artzoo.zoo.loading.load", lambda *_, **__: phn)
    assert run_command("plot --attention --text tea -o a.svg")[0] == 0
    assert {"T", "IY", "attention weight"} <= set(read_svg_texts("a.svg"))
    assert run_command("animate a.wav --text tea -o a.gif --width 120")[0] == 0
    assert Image.open("a.gif").n_frames == 10  # the model's 0.4 s, not the recording's 0.5 s


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("plot a.wav -o a.gif", ".png .svg .pdf"),
        ("plot a.wav -o a.png --channels TTz", "Did you mean"),
        ("plot a.wav b.wav -o a.png", "a.wav b.wav"),
        ("plot b.wav -o a.png", "b.wav: No such file"),
        ("plot -o a.png", "audio"),
        ("plot a.wav -o a.png --start 9", "start and end"),
        ("plot a.wav -o a.png --start 0.3 --end 0.1", "start=0.3"),
        ("animate a.wav -o a.wav", ".gif .mp4 .html"),
        ("animate a.wav -o a.gif --width 9", "width"),
        ("animate a.wav -o a.mp4", 'pip install ".[video]"'),
    ],
)
def test_invalid_arguments_print_one_error_line(run_command, monkeypatch, command_line, expected_message):
    monkeypatch.setitem(sys.modules, "imageio_ffmpeg", None)
    status, stderr = run_command(command_line)
    assert (status, stderr.count("\n")) == (1, 1)
    assert expected_message in stderr
    assert {path.name for path in Path().iterdir()} == {"a.wav", "model"}


def test_long_audio_requires_time_range(run_command):
    soundfile.write("a.wav", np.zeros(301 * 16_000, np.int16), 16_000)
    make_estimate(30_100).save("a.npz")
    Path("model/config.json").unlink()
    assert "--start and --end" in run_command("animate a.wav -o a.gif")[1]
    assert run_command("animate a.wav a.npz -o a.gif --start 300.8 --width 120")[0] == 0
    assert Image.open("a.gif").n_frames == 5
