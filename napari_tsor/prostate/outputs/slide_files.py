"""The picture and the annotations that are written beside a slide's row."""

import io

from napari_tsor.errors import passing_over_slide_faults
from napari_tsor.prostate.findings.result import SlideResult
from napari_tsor.prostate.outputs.geojson import geojson
from napari_tsor.prostate.outputs.heatmap_picture import draw_heatmap


def files_of(result: SlideResult) -> dict[str, bytes]:
    """Return the content of a slide's files, by their column in `grades.csv`."""
    files = {"annotations": geojson(result)} if result.findings else {}
    if result.attention is not None:
        with passing_over_slide_faults():  # its grade stands without a picture
            picture = io.BytesIO()
            draw_heatmap(result).save(picture, "JPEG", quality=90)
            files["heatmap"] = picture.getvalue()
    return files
