"""Settings for Sphinx. Build the site with `sphinx-build -W docs site`."""

import sys
from pathlib import Path

import shamisa

sys.path.insert(0, str(Path(__file__).parent))

project = "shamisa"
release = shamisa.__version__
copyright = "The shamisa contributors"

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "api_reference"]
html_theme = "furo"
html_title = f"shamisa {release}"

myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
autodoc_preserve_defaults = True
autodoc_typehints = "signature"
python_use_unqualified_type_names = True
maximum_signature_line_length = 100
napoleon_use_ivar = True
