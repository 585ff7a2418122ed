"""The engine as one more torchvision transform, in a data loader with worker processes.

python examples/random_damage.py PHOTOS
"""

import argparse

import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

from shamisa.data import find_images, read_image
from shamisa.distortions import RandomDamage


class Pairs(Dataset):
    """Damaged and clean crops, as a restoration network would be trained on."""

    def __init__(self, folder):
        self.paths = list(find_images(folder))
        self.crop = v2.Compose([v2.ToImage(), v2.RandomCrop(96, pad_if_needed=True)])
        self.damage = v2.Compose([RandomDamage(longest=3), v2.RandomApply([RandomDamage(["jpeg"])])])

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        clean = self.crop(read_image(self.paths[index]))
        return self.damage(clean) / 255, clean / 255


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()

    torch.manual_seed(0)  # It seeds the damage too, in every worker.
    for damaged, clean in DataLoader(Pairs(options.photos), batch_size=8, num_workers=options.workers):
        psnr = -10 * (damaged - clean).square().mean().log10()
        print(f"{len(clean)} pairs, PSNR {psnr:.1f} dB")
