"""Sphinx's settings for the manual, which `make docs` builds into site/."""

import sys
from importlib.metadata import version as installed
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent / "scripts"))
from reference import write_reference

project = "probestats"
version = release = installed(project)
html_title = f"{project} {release}"
html_theme = "furo"
html_show_copyright = False
html_copy_source = False

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
default_role = "code"
smartquotes = False  # They would turn the two hyphens of a flag into a dash.
highlight_language = "text"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
# scikit-learn adds these to every estimator, with links into its own manual.
_ADDED = (f"set_{method}_request" for method in ("fit", "score", "predict", "decision_function"))
autodoc_default_options = {"exclude-members": ",".join(_ADDED)}
napoleon_use_rtype = False
napoleon_use_ivar = True
toc_object_entries_show_parents = "hide"

write_reference(Path(__file__).parent / "generated")
