from napari_tsor.cli import main

main()
