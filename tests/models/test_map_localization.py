"""The built-in map head localizes mild distortions."""

import numpy as np
from PIL import Image, ImageFilter, ImageOps
from sklearn.metrics import roc_auc_score

import shamisa
from tests.support import sample_photos


def test_map_localizes_mild_blur():
    scorer = shamisa.load()
    mask = np.zeros((512, 512), bool)
    mask[116:396, 116:396] = True
    aucs = []
    for photo in sample_photos():
        image = ImageOps.fit(photo, (512, 512))
        quality = shamisa.quality_map(
            scorer, np.where(mask[..., None], image.filter(ImageFilter.GaussianBlur(2)), image)
        )[0]
        aucs.append(roc_auc_score(np.ravel(Image.fromarray(mask).resize(quality.shape[::-1])), -quality.ravel()))
    assert np.mean(aucs) > 0.97
