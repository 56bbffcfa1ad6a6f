name: napari-tsor
# As `name`: napari titles a dock by either, and would open a second panel if they differed.
display_name: napari-tsor
contributions:
  commands:
    - id: napari-tsor.read_slide
      title: Open a whole-slide image
      python_name: napari_tsor.gui.reader:get_reader
    - id: napari-tsor.grade_biopsy
      title: Grade biopsy
      python_name: napari_tsor.gui.grade_widget:GradeWidget
    - id: napari-tsor.worklist
      title: Worklist
      python_name: napari_tsor.gui.worklist.worklist_widget:WorklistWidget
    - id: napari-tsor.navigator
      title: Slide navigator
      python_name: napari_tsor.gui.viewing.navigator:NavigatorWidget
    - id: napari-tsor.label_patches
      title: "Module 1: Label patches"
      python_name: napari_tsor.gui.training.module_widgets:PatchLabelWidget
    - id: napari-tsor.pretrain
      title: "Module 2: Pre-train"
      python_name: napari_tsor.gui.training.module_widgets:PretrainWidget
    - id: napari-tsor.train_grader
      title: "Module 3: Train grader"
      python_name: napari_tsor.gui.training.module_widgets:GraderWidget
    - id: napari-tsor.evaluate
      title: "Evaluate model"
      python_name: napari_tsor.gui.training.evaluate_widget:EvaluateWidget
    - id: napari-tsor.crc_risk
      title: CRC risk
      python_name: napari_tsor.gui.crc.risk_widget:RiskWidget
    - id: napari-tsor.sample_biopsy
      title: Open a synthetic prostate biopsy
      python_name: napari_tsor.gui.reader:sample_biopsy
  readers:
    - command: napari-tsor.read_slide
      accepts_directories: true
      filename_patterns:
        ["*.svs", "*.tif", "*.tiff", "*.btf", "*.qptiff", "*.ndpi", "*.mrxs", "*.scn", "*.bif",
         "*.vms", "*.vmu", "*.svslide", "*.czi", "*.avs", "*.dcm", "*.dicom", "*.tf2", "*.tf8",
         "*.ptif", "*.zarr",
         # These cannot be read. The reader says how to convert them.
         "*.vsi", "*.isyntax", "*.i2syntax", "*.kfb", "*.kfbf", "*.sdpc", "*.dyqx", "*.mds",
         "*.mdsx", "*.tmap", "*.tron", "*.zyp", "*.ibl", "*.rts", "*.vsf", "*.iris", "*.szi",
         "*.zif"]
  widgets:
    - command: napari-tsor.grade_biopsy
      display_name: Grade biopsy
    - command: napari-tsor.worklist
      display_name: Worklist
    - command: napari-tsor.navigator
      display_name: Slide navigator
    - command: napari-tsor.label_patches
      display_name: "Module 1: Label patches"
    - command: napari-tsor.pretrain
      display_name: "Module 2: Pre-train"
    - command: napari-tsor.train_grader
      display_name: "Module 3: Train grader"
    - command: napari-tsor.evaluate
      display_name: "Evaluate model"
    - command: napari-tsor.crc_risk
      display_name: CRC risk
  sample_data:
    - command: napari-tsor.sample_biopsy
      key: biopsy
      display_name: Prostate biopsy (synthetic)
