site_name: fastnp
theme: readthedocs
strict: true
validation:
  omitted_files: warn
  anchors: warn
watch: [fastnp]
markdown_extensions: [fenced_code, tables]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false, warn_unknown_params: false }
            docstring_section_style: list
            heading_level: 3
            inherited_members: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            filters: ["!^_"]
nav:
  - index.md
  - data.md
  - Distributions:
      [ecdf.md, histograms.md, kde.md, kde-several-dimensions.md, comparing-densities.md]
  - Regression:
      - least-squares.md
      - quantile-regression.md
      - quantile-errors.md
      - models-on-frames.md
      - terms.md
      - bases-and-penalties.md
      - kernel-regression.md
  - Resampling: [bootstrap.md, experiments.md, permutation-tests.md]
  - In practice:
      - groups.md
      - tables-and-plots.md
      - scikit-learn.md
      - dask.md
      - saving.md
      - running.md
      - coming-from.md
  - Evidence: [accuracy.md, coverage.md, performance.md, timings.md, scaling.md]
  - Details: [reference.md, bibliography.md, architecture.md]
