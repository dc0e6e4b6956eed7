site_name: covercast
site_description: Conformal prediction for time-series panels
strict: true

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

extra_css: [style.css]

nav:
  - Getting started: index.md
  - Tutorials:
      - Intervals for my model: tutorial-intervals.md
      - Orders from my spreadsheet: tutorial-spreadsheet.md
      - A nightly job: tutorial-nightly.md
      - A worked order: worked-order.md
      - Glossary: glossary.md
  - Guide:
      - Data and evaluation: data.md
      - covercast's own forecaster: auto.md
      - Your forecaster: models.md
      - Sales are not demand: demand.md
      - Horizon, step size and windows: windows.md
      - Combining, explaining and adjusting: combining.md
      - Choosing a method: methods.md
      - Guarantees: guarantees.md
      - Repeat orders: replenishment.md
      - Single orders: inventory.md
      - Updating and saving: updating.md
      - Spotting unusual sales: anomalies.md
      - Plots and the report: report.md
      - The nightly job, in full: nightly.md
      - Sales files: files.md
      - Clusters: clusters.md
      - Tabular models: tabular.md
      - Extending covercast: extending.md
      - Migrating: migrating.md
  - Evidence:
      - Benchmarks: benchmarks.md
      - Inventory benchmarks: benchmarks-inventory.md
      - Dirty sales benchmarks: benchmarks-demand.md
      - The default method: default.md
      - Timings: timings.md
      - The benchmark panels: panels.md
  - Reference:
      - API: api.md
      - The saved format: saved-format.md
      - Architecture: architecture.md

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_root_toc_entry: false
            show_source: false
            show_bases: false
            inherited_members: true
            merge_init_into_class: true
            members_order: source
            separate_signature: true
            docstring_section_style: list
            docstring_options:
              returns_multiple_items: false
            filters: ["!^_"]
