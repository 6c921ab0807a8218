# `make docs` builds this site with Zensical, the successor of Material for MkDocs.
site_name: kpray
use_directory_urls: false  # The site must open from the file system.
exclude_docs: |
  macros.py
  __pycache__/

theme:
  font: false  # Web fonts would be loaded from the network.
  features: [content.code.copy, navigation.sections]

plugins:
  - search
  - macros:
      module_name: docs/macros
      on_error_fail: true
      on_undefined: strict
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            separate_signature: true
            show_root_heading: true
            show_source: false

markdown_extensions:
  - tables
  - toc: {permalink: true}
  - pymdownx.highlight
  - pymdownx.superfences

nav:
  - Home: index.md
  - concepts.md
  - Tutorials:
      - tutorials/sweep.md
      - tutorials/extractor.md
  - Guides:
      - guides/sweeps.md
      - guides/search.md
      - guides/monitoring.md
      - guides/notebooks.md
      - guides/tables.md
      - guides/trackers.md
      - guides/analysis.md
      - guides/plugins.md
      - guides/clusters.md
      - guides/labelling.md
      - guides/extractors.md
      - guides/papers.md
  - Reference:
      - reference/corpora.md
      - reference/episodes.md
      - reference/samplers.md
      - reference/methods.md
      - reference/models.md
      - reference/metrics.md
      - reference/settings.md
      - reference/cli.md
      - reference/api.md
  - Project:
      - results.md
      - benchmarks.md
      - limits.md
      - Contributing: contributing.md
      - Changelog: changelog.md
