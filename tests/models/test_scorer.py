"""What the built-in models promise."""

import copy
import io
import itertools
import socket
import types

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from sklearn.metrics import roc_auc_score

import shamisa
from shamisa.models import FAULTS, LinearHead, export_onnx
from shamisa.models.files.loading import model_path
from shamisa.runtime import kernels
from tests.support import ROOT, SHARED, as_floats, generator, needs_cuda, needs_shared, photo, sample_photos


@pytest.fixture(scope="module", params=["default", "label-free"])
def built_in(request):
    return shamisa.load(request.param)


@pytest.mark.parametrize("size", [(120, 90), (1000, 700)], ids=["small", "shrunk"])
def test_every_form_of_one_image_gets_one_score(scorer, tmp_path, size):
    (picture := photo(200).resize(size)).save(path := tmp_path / "a.png")
    array = np.asarray(picture)
    floats = as_floats(picture)
    forms = [
        path,
        str(path),
        path.read_bytes(),
        io.BytesIO(path.read_bytes()),
        picture,
        picture.convert("RGBA"),
        array,
        array / 255,
        array[None],
        floats,
        floats[0].contiguous(),
        (255 * floats).round().byte(),
    ]
    assert scorer(forms).tolist() == pytest.approx([scorer(path).item()] * len(forms), abs=1e-2)


def test_scoring_files_gives_the_same_scores_and_follows_the_scorers_weights(photos):
    scorer = shamisa.load()
    paths = sorted(photos.iterdir())
    names = list(scorer.state_dict())
    seen = []
    for _ in range(2):
        seen.append([score for _, score in scorer.score_files(paths)])
        assert seen[-1] == pytest.approx(scorer(paths).tolist(), abs=1e-3)
        scorer.features.each_branch()[0].encoder.backbone.bn1.running_var.mul_(2)
    assert seen[0] != pytest.approx(seen[1], abs=0.1)
    assert list(scorer.state_dict()) == names


def test_one_path_is_not_read_letter_by_letter(scorer, photos):
    assert [path for path, _ in scorer.score_files(str(photos / "0.png"))] == [photos / "0.png"]
    assert len(list(scorer.score_files(photos))) == 6


def test_grey_and_transparent_arrays_follow_the_readers_rules(scorer):
    translucent = photo()
    translucent.putalpha(photo(96, 1).convert("L"))
    for picture in (photo().convert("L"), translucent):
        assert scorer(np.array(picture)).item() == pytest.approx(scorer(picture).item(), abs=0.01)


def test_a_score_does_not_depend_on_the_rest_of_the_batch(scorer):
    batch = torch.cat([as_floats(photo(96, number)) for number in range(3)])
    assert scorer(batch).tolist() == pytest.approx(scorer([*batch, photo(40)])[:3].tolist(), abs=1e-3)


def test_a_large_batch_goes_through_in_pieces_and_keeps_its_order():
    scorer = shamisa.load(size="native")
    sizes = []
    scorer.features.branches[0].register_forward_hook(lambda module, inputs, output: sizes.append(len(output)))
    batch = torch.cat([as_floats(photo(96, number).resize((640, 640))) for number in range(5)])
    scores = scorer(batch)
    assert sizes == [4, 1]
    assert scores.tolist() == pytest.approx(scorer(list(batch)).tolist(), abs=1e-3)


def test_an_arrays_byte_order_changes_nothing(scorer):
    array = np.asarray(photo()) / 255
    assert scorer(array.astype(">f4")) == scorer(array.astype("<f4"))


def test_a_pil_image_that_was_cut_short_is_refused(scorer):
    photo().save(stream := io.BytesIO(), "JPEG")
    with pytest.raises(shamisa.ShamisaError, match="truncated"):
        scorer(Image.open(io.BytesIO(stream.getvalue()[:-200])))


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (torch.linspace(0, 255, 300).view(3, 10, 10), "from 0 to 255"),
        (torch.linspace(-1, 1, 300).view(3, 10, 10), "from -1 to 1"),
        (torch.full((3, 20, 20), torch.nan), "nan"),
        (torch.zeros(20, 20, 3), r"\(3, H, W\)"),
        (np.zeros((20, 20, 3), np.int64), "uint8"),
        (torch.zeros(0, 3, 20, 20), "empty"),
        (b"bytes", "not an image"),
        (3.5, "not float"),
        (np.array(["a.jpg"]), "as a list"),
    ],
)
def test_bad_input_is_refused_with_what_was_seen(scorer, image, message):
    with pytest.raises(shamisa.ShamisaError, match=message):
        scorer(image)


@pytest.mark.parametrize("shape", [(16, 16), (17, 31), (16, 30_000), (10_000, 10_000)])
def test_any_size_gets_a_score_in_range(scorer, shape):
    assert (
        0
        < scorer(torch.randint(256, (1, 1, shape[1]), dtype=torch.uint8, generator=generator()).expand(3, *shape))
        < 100
    )


def test_gradients_reach_the_pixels_and_no_weight(scorer):
    parent = torch.nn.Sequential(scorer)
    flat = torch.full((2, 3, 48, 48), 0.5, requires_grad=True)
    before = parent(flat)
    assert parent.train()(flat).equal(before)
    gradient = torch.autograd.grad(before.sum(), flat)[0]
    assert gradient.isfinite().all() and gradient.any()
    assert not any(parameter.requires_grad for parameter in parent.parameters())
    with torch.no_grad():
        assert not parent(flat).requires_grad


def test_loading_touches_neither_the_network_nor_the_random_state(monkeypatch):
    monkeypatch.delattr(socket, "socket")
    state = torch.get_rng_state()
    assert shamisa.load("label-free").provenance["rated_sets"] == []
    assert torch.get_rng_state().equal(state)


def test_the_built_in_models_fit_in_25_megabytes_and_the_encoder_in_8():
    everything = sum(path.stat().st_size for path in model_path("default").parent.iterdir())
    encoder = model_path("shamisa").stat().st_size
    assert everything - encoder <= 25e6 and encoder <= 8e6


def through(picture, codec, **options):
    picture.save(stream := io.BytesIO(), codec, **options)
    return Image.open(stream)


def noisy(picture, deviation):
    pixels = np.array(picture) + np.random.default_rng(0).normal(0, deviation, (picture.height, picture.width, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


DAMAGE = {
    "blur": (lambda picture, radius: picture.filter(ImageFilter.GaussianBlur(radius)), (1.5, 3, 6)),
    "jpeg": (lambda picture, quality: through(picture, "JPEG", quality=quality), (20, 9, 3)),
    "noise": (noisy, (12, 25, 50)),
    "dark": (lambda picture, gain: ImageEnhance.Brightness(picture).enhance(gain), (0.5, 0.25, 0.1)),
    "bright": (lambda picture, gain: ImageEnhance.Brightness(picture).enhance(gain), (2, 3, 5)),
}


@pytest.mark.parametrize(("damage", "levels"), DAMAGE.values(), ids=DAMAGE)
def test_clearly_worse_pictures_score_lower(built_in, damage, levels):
    ladders = [built_in([picture, *(damage(picture, level) for level in levels)]) for picture in sample_photos()]
    assert np.mean([worse < better for ladder in ladders for better, worse in itertools.pairwise(ladder)]) >= 0.9


PINNED = {"default": [72.92, 78.36, 59.51, 76.47], "label-free": [75.43, 79.33, 60.52, 76.52]}


@pytest.mark.parametrize("name", PINNED)
def test_an_install_gives_the_known_scores(name):
    assert shamisa.load(name)(sample_photos()).tolist() == pytest.approx(PINNED[name], abs=0.1)


@pytest.mark.parametrize(
    ("change", "least", "most"),
    [
        (lambda picture: ImageOps.contain(picture, (150, 150)), -60, -15),
        (lambda picture: ImageOps.expand(picture, 60, "white"), -5, 5),
        (lambda picture: picture.convert("L"), -4, 4),
    ],
    ids=["thumbnail", "margin", "grey"],
)
def test_size_moves_the_score_and_what_is_not_damage_does_not(scorer, change, least, most):
    assert least < (scorer(list(map(change, sample_photos()))) - scorer(sample_photos())).mean() < most


@needs_shared
def test_a_quarter_turn_moves_a_photos_score_by_under_two_points_on_average(built_in):
    pictures = [*sample_photos(), *map(Image.open, sorted((SHARED / "photos" / "gb82").glob("*.webp")))]
    turned = [picture.rotate(90, expand=True) for picture in pictures]
    assert (built_in(turned) - built_in(pictures)).abs().mean() < 2


@pytest.mark.parametrize("size", [(256, 256), (480, 480), (640, 360), (768, 512), (1920, 1080)])
def test_one_more_pixel_makes_no_jump(scorer, size):
    wider = [ImageOps.fit(picture, (size[0] + 1, size[1] + 1)) for picture in sample_photos()]
    assert abs((scorer(wider) - scorer([picture.crop((0, 0, *size)) for picture in wider])).mean()) < 1


def test_a_ruined_picture_maps_as_it_scores(built_in):
    for picture in (Image.new("RGB", (300, 200)), photo(300).filter(ImageFilter.GaussianBlur(8))):
        assert abs(shamisa.quality_map(built_in, picture).median() - built_in(picture)) < 5
        assert built_in(picture) < 35


@pytest.mark.parametrize(("kind", "level"), [("blur", 3), ("noise", 25)])
def test_the_map_finds_a_damaged_box(built_in, kind, level):
    areas = []
    for picture in sample_photos():
        inside = np.zeros((picture.height, picture.width), bool)
        inside[picture.height // 3 :, picture.width // 2 :] = True
        local = shamisa.quality_map(built_in, np.where(inside[..., None], DAMAGE[kind][0](picture, level), picture))[0]
        areas.append(roc_auc_score(np.ravel(Image.fromarray(inside).resize(local.shape[::-1])), -local.ravel()))
    assert np.mean(areas) > 0.9


@pytest.mark.parametrize("views", [2, 1])
def test_onnx_outputs_match_at_any_size(views, scorer, exported, tmp_path):
    if views == 1:
        scorer = shamisa.load(ROOT / "tests/models/format-1/scorer.safetensors")
        head = scorer.head
        scorer.fault_head = LinearHead(centre=head.centre, weight=-head.weight.expand(6, -1), bias=torch.full([6], 30))
        exported = tmp_path / "model.onnx"
        export_onnx(scorer, exported)
    session = onnxruntime.InferenceSession(exported)
    for size in ((16, 16), (333, 201), (480, 480), (1601, 1200), (30_000, 20)):
        images = torch.cat([as_floats(picture.resize(size)) for picture in sample_photos()[:2]]).contiguous()
        scores, faults, focuses = session.run(None, {"images": images.numpy()})
        for row, expected in enumerate(scorer.diagnose(images)):
            assert scores[row] == pytest.approx(expected["score"], abs=0.03)
            assert [*faults[row], focuses[row]] == pytest.approx([expected[key] for key in (*FAULTS, "focus")], abs=0.1)
    assert b"site-packages" not in exported.read_bytes()


@needs_cuda
def test_a_gpu_gives_the_cpus_scores(scorer):
    assert copy.deepcopy(scorer).cuda()(sample_photos()).tolist() == pytest.approx(
        scorer(sample_photos()).tolist(), abs=0.3
    )


def missing_operator(*arguments):
    raise AttributeError("torch has no such operator")


@pytest.mark.parametrize("operator", [missing_operator, lambda x, *_: 0 * x], ids=["gone", "changed"])
@pytest.mark.parametrize("name", ["_convolution_pointwise", "_linear_pointwise"])
def test_scoring_does_not_depend_on_torchs_private_operators(scorer, photos, monkeypatch, name, operator):
    expected = scorer(photos / "0.png").item()
    monkeypatch.setattr(torch.ops.mkldnn, name, types.SimpleNamespace(default=operator), raising=False)
    monkeypatch.setattr(kernels, "_fusing_works", kernels._fusing_works.__wrapped__)
    [(_, score)] = scorer.score_files(photos / "0.png")
    assert score == pytest.approx(expected, abs=1e-3)
