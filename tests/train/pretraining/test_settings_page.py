"""The page of settings, and the docstrings of their classes, are complete and true."""

import tomllib

import attrs

from shamisa.distortions import CAMERA_DISTORTIONS, PAPER_DISTORTIONS
from shamisa.train import PRESETS, Config
from tests.support import ROOT

DECIMALS = 6
# These are too wide for a cell, so the text above their tables spells them out.
NAMED_VALUES = {
    "not set": None,
    "the paper's 26": PAPER_DISTORTIONS,
    "all 30": PAPER_DISTORTIONS + CAMERA_DISTORTIONS,
    "ResNet": "resnet50.tv_in1k",
    "MobileNet": "mobilenetv3_large_100.ra_in1k",
}


def by_dotted_key(section, prefix=""):
    settings = {}
    for name, value in attrs.asdict(section, recurse=False).items():
        if attrs.has(type(value)):
            settings |= by_dotted_key(value, f"{prefix}{name}.")
        elif isinstance(value, float):
            settings[prefix + name] = round(value, DECIMALS)
        else:
            settings[prefix + name] = value
    return settings


def value_in(cell):
    if cell in NAMED_VALUES:
        return NAMED_VALUES[cell]
    value = tomllib.loads(f"value = {cell}")["value"]
    return tuple(value) if isinstance(value, list) else value


def test_the_page_has_every_key_with_its_default_and_its_value_in_the_cpu_preset():
    defaults = {}
    on_the_cpu = {}
    for line in (ROOT / "docs" / "settings.md").read_text(encoding="utf-8").splitlines():
        if line.startswith("| `"):
            key, _, default, cpu, _ = (cell.strip(" `") for cell in line.strip("|").split("|"))
            defaults[key] = value_in(default)
            on_the_cpu[key] = value_in(cpu or default)
    assert defaults == by_dotted_key(Config())
    assert on_the_cpu == by_dotted_key(PRESETS["cpu"])


def test_each_section_documents_each_attribute():
    config = Config()
    parts = [config, config.graphs.factors, *attrs.astuple(config, recurse=False)]
    # The loss is a block, and documents itself.
    sections = [type(part) for part in parts if type(part).__module__ == Config.__module__]
    for section in sections:
        assert [name for name in attrs.fields_dict(section) if f"    {name}: " not in section.__doc__] == []
