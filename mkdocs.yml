site_name: jaxpool
site_description: Exact, fast pooling for JAX

theme:
  name: material
  font: false
  features:
    - content.code.copy

nav:
  - Home: index.md
  - Guides:
      - Installing: installing.md
      - Porting: porting.md
      - Recipes: recipes.md
      - Transformations: transformations.md
      - More windows: windows.md
      - Boxes: boxes.md
      - Segments: segments.md
      - Quantization: quantization.md
      - Sharding and export: sharding.md
      - GPUs and TPUs: gpu.md
      - ONNX and LiteRT: conversion.md
  - Reference:
      - API: api.md
      - Semantics: semantics.md
  - Speed:
      - Performance: performance.md
      - Native kernels: native.md
  - Contributing:
      - Architecture: architecture.md
      - Pure JAX lowerings: lowerings.md

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

markdown_extensions:
  - admonition
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            docstring_section_style: list
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
