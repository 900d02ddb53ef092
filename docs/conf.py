"""Builds the manual as a site. From the repository's root: sphinx-build -W -c docs . build/site"""

from mcverify import __version__

project = "mcverify"
release = __version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/**.md"]
myst_heading_anchors = 3
autodoc_typehints = "none"
autodoc_member_order = "bysource"
html_show_copyright = False
