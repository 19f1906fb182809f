site_name: emkit
site_description: Expectation-Maximization with plug-in models
use_directory_urls: false  # so that the built pages also open as files
hooks: [docs/hooks.py]
exclude_docs: "*.py*"
watch: [emkit, examples]
extra_css: [style.css]

theme:
  name: material
  font: false  # the theme would fetch its fonts from another host
  features: [content.code.copy, navigation.footer, navigation.tabs]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - attr_list
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.snippets: {check_paths: true, base_path: !relative $config_dir}
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 2}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/signatures.py]
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            heading_level: 1
            members_order: source
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: index.md
  - Course:
      - course/1_maximum_likelihood.md
      - course/2_hidden_labels.md
      - course/3_coins.md
      - course/4_why_it_works.md
      - course/5_clustering.md
      - course/6_acceleration.md
      - course/7_local_optima.md
      - course/8_your_own_model.md
  - Guide:
      - fitting.md
      - choosing.md
      - model-choice.md
      - uncertainty.md
      - pictures.md
      - large-data.md
      - saving.md
      - scikit-learn.md
      - limits.md
  - Models:
      - mixtures.md
      - gaussian.md
      - hidden-markov.md
      - factor-analysis.md
      - state-space.md
  - Extending:
      - writing-models.md
      - writing-families.md
      - architecture.md
  - Benchmarks:
      - benchmarks/gaussian.md
      - benchmarks/structures.md
      - benchmarks/families.md
      - benchmarks/hidden-markov.md
      - benchmarks/linear-models.md
      - benchmarks/acceleration.md
      - benchmarks/search.md
      - benchmarks/calls.md
      - benchmarks/selection.md
      - benchmarks/answers.md
      - benchmarks/coverage.md
      - benchmarks/large-data.md
      - benchmarks/stress.md
      - benchmarks/damage.md
  - Reference:
      - emkit: api/emkit.md
      - emkit.families: api/families.md
      - emkit.starts: api/starts.md
      - emkit.stopping: api/stopping.md
      - emkit.inference: api/inference.md
      - emkit.protocols: api/protocols.md
      - emkit.tree: api/tree.md
      - emkit.theory: api/theory.md
      - emkit.plot: api/plot.md
      - emkit.sklearn: api/sklearn.md
