import numpy as np
import pytest
import torch
from hypothesis import given
from PIL import ExifTags, Image
from torch.utils.data import DataLoader
from torchvision import tv_tensors
from torchvision.datasets import FakeData
from torchvision.transforms import v2

from shamisa import ShamisaError
from shamisa.distortions import RandomDamage
from tests.support import as_floats, photo, seeds


def damaged(seed, *inputs, transform=None):
    torch.manual_seed(seed)
    return (transform or RandomDamage())(*inputs)


@given(seeds)
def test_every_form_of_an_image_gets_the_damage_that_torchs_seed_decides_and_keeps_its_form(seed):
    picture = photo(40)
    floats = as_floats(picture)[0]
    expected = (255 * damaged(seed, floats)).round().byte()
    assert np.array_equal(damaged(seed, picture), expected.permute(1, 2, 0))
    levels = tv_tensors.Image(picture)
    assert type(damaged(seed, levels)) is tv_tensors.Image
    assert damaged(seed, levels).equal(expected)
    assert damaged(seed, picture.convert("L")).mode == "L"
    assert damaged(seed, floats[:1].double().expand(2, 2, -1, -1, -1)).shape == (2, 2, 1, 40, 40)


@pytest.mark.parametrize("orientation", [2, 3, 6])
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
@pytest.mark.parametrize("crop", [False, True])
def test_exif_orientation_does_not_change_geometry(tmp_path, orientation, suffix, crop):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    photo(48).resize((48, 32)).save(tmp_path / f"image.{suffix}", exif=exif)
    with Image.open(tmp_path / f"image.{suffix}") as opened:
        image = opened.crop((0, 0, 40, 24)) if crop else opened
        result = damaged(0, image)
        assert np.array_equal(result, damaged(0, Image.fromarray(np.array(image))))
        assert image.getexif()[ExifTags.Base.Orientation] == orientation


@pytest.mark.parametrize("dtype", ["uint8", "float32", ">f8"])
@pytest.mark.parametrize("channels", [slice(None, None, -1), slice(1), 0])
def test_array_is_distorted_like_a_tensor(dtype, channels):
    pixels = np.array(photo(40))[:32]
    array = (pixels if dtype == "uint8" else pixels / 255).astype(dtype)[..., channels]
    original = array.copy()
    tensor = torch.from_numpy(np.atleast_3d(array).astype(array.dtype.name)).permute(2, 0, 1)
    result = damaged(0, array)
    assert (result.shape, result.dtype) == (array.shape, array.dtype)
    assert np.array_equal(np.atleast_3d(result), damaged(0, tensor).permute(1, 2, 0))
    assert np.array_equal(array, original) and not np.array_equal(result, original)


@pytest.mark.parametrize("convert", [np.array, v2.functional.pil_to_tensor, Image.Image.copy])
def test_array_masks_and_labels_pass_through(convert):
    image, mask, array_label, tensor_label = convert(photo(40)), np.eye(40), np.arange(3), torch.tensor(3)
    result = damaged(0, array_label, image, mask, tensor_label)
    assert result[0] is array_label and result[2] is mask and result[3] is tensor_label
    assert np.array_equal(result[1], damaged(0, image))


def test_channels_first_array_is_rejected():
    with pytest.raises(ShamisaError, match=r"got \(3, 40, 40\)"):
        RandomDamage()(np.zeros((3, 40, 40), np.uint8))


def test_each_call_draws_anew():
    image = as_floats(photo(40))
    transform = RandomDamage()
    assert not damaged(0, image, transform=transform).equal(transform(image))


def test_labels_and_masks_pass_through_a_composition_of_transforms():
    mask = tv_tensors.Mask(torch.eye(40))
    label = torch.tensor(3)
    transform = v2.Compose([v2.ToImage(), RandomDamage("white_noise")])
    image, same_mask, same_label = damaged(0, photo(40), mask, label, transform=transform)
    assert same_mask is mask
    assert same_label is label
    assert not image.equal(tv_tensors.Image(photo(40)))


def test_rgb_array_is_distorted_after_a_mask():
    mask, image = np.eye(40, dtype=np.uint8), np.array(photo(40))
    same_mask, distorted = damaged(0, mask, image, transform=RandomDamage("white_noise"))
    assert same_mask is mask
    assert not np.array_equal(distorted, image)


def test_normalised_pixels_are_refused_and_not_clipped():
    with pytest.raises(ShamisaError, match=r"must lie in \[0, 1\]"):
        RandomDamage()(as_floats(photo(40)) - 1)


def test_a_spawned_worker_gives_what_a_forked_one_does():
    dataset = FakeData(4, (3, 32, 32), transform=v2.Compose([RandomDamage(), v2.PILToTensor()]))

    def load(context):
        torch.manual_seed(0)
        images, _ = next(iter(DataLoader(dataset, 4, num_workers=1, multiprocessing_context=context)))
        return images

    assert load("spawn").equal(load("fork"))
