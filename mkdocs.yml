# `make docs` gathers the pages, and the files that they link to, in build/manual.
site_name: handrail
docs_dir: build/manual
site_dir: build/site
use_directory_urls: false  # so that the site opens from a disk

theme:
  name: readthedocs
  highlightjs: false  # it would come from the network

validation:
  omitted_files: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.venv/typed]
          options:
            docstring_style: null
            show_root_heading: true
            filters: ["!^_"]

nav:
  - Home: README.md
  - docs/tutorial.md
  - docs/glossary.md
  - docs/guarantees.md
  - Envs: [docs/environments.md, docs/workspace.md, docs/navigation.md, docs/people.md, docs/car.md, docs/intersection.md]
  - Your robot: [docs/scenes.md, docs/robots.md, docs/dynamics.md]
  - Shields:
      [docs/shield.md, docs/filter.md, docs/binding.md, docs/models.md, docs/mu-learning.md, docs/export.md,
       docs/highway.md]
  - Learning: [docs/training.md, docs/graceful.md, docs/comparing.md, docs/barn.md]
  - Certificates: [docs/certificates.md, docs/arrival.md, docs/model-certificates.md, docs/networks.md]
  - Look-up: [docs/reference.md, docs/commands.md, docs/formats.md, docs/figures.md, CHANGELOG.md]
  - Background: [docs/architecture.md, docs/papers.md, docs/experiments.md]
