name: napari-tsor
display_name: TSOR
contributions:
  commands:
    - id: napari-tsor.read_slide
      title: Open a whole-slide image
      python_name: napari_tsor.gui.reader:get_reader
    - id: napari-tsor.grade_biopsy
      title: Grade biopsy
      python_name: napari_tsor.gui.grade_widget:GradeWidget
    - id: napari-tsor.sample_biopsy
      title: Open a synthetic prostate biopsy
      python_name: napari_tsor.gui.reader:sample_biopsy
  readers:
    - command: napari-tsor.read_slide
      accepts_directories: false
      filename_patterns:
        ["*.svs", "*.tif", "*.tiff", "*.btf", "*.qptiff", "*.ndpi", "*.mrxs", "*.scn", "*.bif",
         "*.vms", "*.vmu", "*.svslide", "*.czi", "*.avs", "*.dcm"]
  widgets:
    - command: napari-tsor.grade_biopsy
      display_name: Grade biopsy
  sample_data:
    - command: napari-tsor.sample_biopsy
      key: biopsy
      display_name: Prostate biopsy (synthetic)
