site_name: betahat
site_description: Regression that you can trust
strict: true
use_directory_urls: false  # so that the pages also open from a folder
exclude_docs: site_hooks.py
hooks: [docs/site_hooks.py]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the default fonts come from another host
  icon:
    logo: material/chart-scatter-plot
  features: [navigation.footer, navigation.sections, content.code.copy]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
extra_css: [site.css]

markdown_extensions:
  - admonition
  - pymdownx.highlight:
      pygments_lang_class: true
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 2

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_section_style: list
            line_length: 1000  # site.css wraps the signatures
            members_order: source
            separate_signature: true
            show_bases: false
            show_labels: false
            show_attribute_values: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
            filters: ["!^_"]

nav:
  - Start:
      - Home: index.md
      - choosing.md
      - Coming from other tools: coming-from.md
  - Follow a study:
      - A number: study-cross-section.md
      - A yes/no outcome: study-yes-no.md
      - A time series: study-time-series.md
  - Fit a model:
      - formulas.md
      - least-squares.md
      - glm.md
      - smooths.md
      - robust.md
      - mixed.md
      - endogeneity.md
      - event-study.md
  - Check it and report it:
      - analysis.md
      - checks.md
      - effects.md
      - tables.md
  - Predict:
      - validation.md
      - classification.md
      - prediction.md
      - penalized.md
      - selection.md
  - Work with time:
      - time-series.md
      - forecasting.md
      - volatility.md
      - pairs.md
      - signals.md
  - Put it to work:
      - files.md
      - large-data.md
      - saved-models.md
      - command-line.md
      - scikit-learn.md
      - your-process.md
  - Look it up:
      - api-functions.md
      - api-models.md
      - api-results.md
      - api-sklearn.md
      - statistics.md
      - benchmarks.md
      - benchmark-tables.md
      - bundled-data.md
      - changelog.md
      - architecture.md
