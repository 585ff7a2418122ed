"""The exported file, and the service on it: on loopback, in an environment that has no torch."""

import http.client
import importlib.metadata
import io
import json
import re
import subprocess
import sys
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from packaging.requirements import Requirement
from PIL import ExifTags, Image, ImageDraw, ImageEnhance, ImageFilter

from shamisa.data import UnreadableImageError, read_image
from shamisa.models import FAULTS
from tests.raw_files import encode_dng
from tests.support import ROOT, as_floats, sample_photos


def encoded(picture, kind="JPEG", **options):
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return stream.getvalue()


def link_with_requirements(name, folder):
    distribution = importlib.metadata.distribution(name)
    for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
        if not (folder / top).exists():
            (folder / top).symlink_to(distribution.locate_file(top))
    for requirement in map(Requirement, distribution.requires or []):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            link_with_requirements(requirement.name, folder)


@pytest.fixture(scope="module")
def ask(exported, tmp_path_factory):
    packages = tmp_path_factory.mktemp("packages")
    documented = re.search(r"pip install (onnxruntime .*)", (ROOT / "docs" / "scoring.md").read_text())[1]
    for name in documented.split():
        link_with_requirements(name, packages)
    (packages / "shamisa").symlink_to(ROOT / "src" / "shamisa")
    # With -S, Python sees no other package.
    python = [sys.executable, "-S"]
    alone = {"env": {"PYTHONPATH": str(packages)}, "text": True}
    assert (
        "No module named 'torch'"
        in subprocess.run([*python, "-c", "import torch"], capture_output=True, **alone).stderr
    )

    command = [*python, ROOT / "examples" / "upload_gate.py", exported, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **alone) as service:
        address = urllib.parse.urlsplit(service.stdout.readline().split()[-1])
        assert address.hostname == "127.0.0.1"

        def ask(body, headers=None):
            connection = http.client.HTTPConnection(address.netloc, timeout=60)
            connection.request("POST", address.path, body, headers or {})
            response = connection.getresponse()
            return response.status, json.load(response)

        yield ask
        service.terminate()


def test_the_file_loads_with_no_warning_and_says_how_to_read_it(exported, scorer, capfd):
    session = onnxruntime.InferenceSession(exported)
    assert capfd.readouterr().err == ""
    metadata = session.get_modelmeta().custom_metadata_map
    assert [output.name for output in session.get_outputs()] == ["score", "faults", "focus"]
    assert metadata.keys() >= {"images", "score", "faults", "focus"}
    assert json.loads(metadata["fault_names"]) == list(FAULTS)
    (faults,) = session.run(["faults"], {"images": as_floats(sample_photos()[0]).contiguous().numpy()})
    (expected,) = scorer.diagnose(sample_photos()[0])
    assert faults[0] == pytest.approx([expected[fault] for fault in FAULTS], abs=0.05)


def test_concurrent_uploads_each_get_the_commands_answer(ask, scorer):
    sharp = sample_photos()[1]
    on_its_side = Image.Exif()
    on_its_side[ExifTags.Base.Orientation] = 6
    half_clear = sharp.convert("RGBA")
    half_clear.putalpha(200)
    uploads = [
        encoded(sharp),
        encoded(sharp.filter(ImageFilter.GaussianBlur(3)), "PNG"),
        encoded(ImageEnhance.Brightness(sharp).enhance(0.15), "WEBP", lossless=True),
        encoded(sharp.transpose(Image.Transpose.ROTATE_90), exif=on_its_side),
        encoded(Image.fromarray(np.asarray(sharp.convert("L"), np.uint16) * 257), "PNG"),
        encoded(half_clear, "PNG"),
    ]
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(ask, uploads * 2))
    for (status, answer), expected in zip(answers, scorer.diagnose(uploads) * 2, strict=True):
        assert status == 200
        assert answer.pop("faults") | answer == pytest.approx(expected, abs=0.5)
    assert [answer["fault"] for _, answer in answers[1:3]] == ["blur", "underexposure"]


def test_unusual_valid_uploads_get_the_librarys_diagnosis(ask, scorer):
    image = sample_photos()[0]
    white_logo = Image.new("RGBA", (400, 300))
    ImageDraw.Draw(white_logo).ellipse((50, 50, 350, 250), outline="white", width=20)
    video_after_missing_end_marker = encoded(image)[:-2] + b"\0\0\0\x18ftypmp42" + np.random.default_rng(0).bytes(9000)
    uploads = [encoded(white_logo, "PNG"), video_after_missing_end_marker, encoded(image, "TIFF")]
    for upload, expected in zip(uploads, scorer.diagnose(uploads), strict=True):
        status, answer = ask(upload)
        assert status == 200
        assert answer.pop("faults") | answer == pytest.approx(expected, abs=0.5)


def test_uploads_that_the_library_rejects_get_its_cause(ask):
    content = encoded(sample_photos()[0], quality=90)
    middle = len(content) // 2
    gray = np.asarray(sample_photos()[0].convert("L"), np.uint16)
    uploads = [
        content[:middle] + b"\xff\xd9",
        content[:middle] + bytes(4096) + content[middle + 4096 :],
        *(encoded(Image.fromarray(gray << (bit_depth - 8)), "PNG") for bit_depth in (12, 14)),
    ]
    for upload in uploads:
        with pytest.raises(UnreadableImageError) as raised:
            read_image(upload)
        assert ask(upload) == (422, {"error": raised.value.cause})


def test_a_form_is_read_too(ask):
    picture = encoded(sample_photos()[0])
    part = b'--x\r\nContent-Disposition: form-data; name="photo"; filename="a.jpg"\r\n\r\n'
    assert ask(part + picture + b"\r\n--x--\r\n", {"Content-Type": "multipart/form-data; boundary=x"}) == ask(picture)


@pytest.mark.parametrize(
    ("make", "status", "cause"),
    [
        (lambda: b"", 415, "not a picture"),
        (lambda: b"<html>", 415, "not a picture"),
        (lambda: encoded(sample_photos()[0])[:9000], 422, "corrupt"),
        (lambda: encode_dng(preview_size=(30, 20)), 422, "RAW"),
        (lambda: bytes(31 * 10**6), 413, "30 MB"),
        (lambda: encoded(Image.new("1", (9000, 9000)), "PNG"), 413, "64 megapixels"),
    ],
)
def test_an_upload_that_cannot_be_judged_is_refused_with_the_cause(ask, make, status, cause):
    found, answer = ask(make())
    assert found == status and cause in answer["error"]


STARTS_OF_ONNX_RUNTIME = {
    "gate": "import upload_gate; upload_gate.Judge(sys.argv[1])",
    # Exporting takes long, so it is stopped once it has imported what it needs.
    "export": """
import contextlib, shamisa.models
with contextlib.suppress(AttributeError):
    shamisa.models.export_onnx(None, "unused")
sys.modules["onnxruntime"].InferenceSession(sys.argv[1])
""",
}


@pytest.mark.parametrize("start", STARTS_OF_ONNX_RUNTIME)
def test_onnx_runtime_starts_with_its_telemetry_off(exported, tmp_path, start):
    """With it on, it keeps an identifier and a queue of events under the home folder."""
    program = f"import sys\n{STARTS_OF_ONNX_RUNTIME[start]}"
    environment = {
        "HOME": str(tmp_path),
        "PYTHONPATH": f"{ROOT / 'examples'}:{ROOT / 'src'}",
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    subprocess.run([sys.executable, "-c", program, exported], env=environment, check=True)
    assert not list(tmp_path.rglob("Microsoft"))
