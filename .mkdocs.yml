site_name: skrd
nav:
  - index.md
  - regressor.md
  - layouts.md
  - equations.md
  - Case studies:
      - FRAP: frap.md
      - Wound healing: wound.md
      - Spinodal decomposition: spinodal.md
  - classifier.md
  - model-selection.md
  - plots.md
  - results.md
  - classifier-results.md
  - speed.md
  - saving.md
  - api.md
  - contributing.md
  - changelog.md
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            show_root_heading: true
            show_source: false
            merge_init_into_class: true
            docstring_options:
              ignore_init_summary: true
              warn_unknown_params: false
