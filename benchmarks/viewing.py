"""Times viewing, beside napari-wsi 1.3.0 with its OpenSlide backend and napari's dask cache.

python benchmarks/viewing.py [SLIDE...] [--parts layer window memory]

Needs `pip install napari-wsi==1.3.0`, and for `window` a screen. Each reader runs in a process of
its own. A draft does not count as a picture: the clock runs until the view is exact.
"""

import argparse
import gc
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import psutil
import tifffile

from napari_tsor import make_phantom, write_phantom
from napari_tsor.slides.slide import Slide

VIEW = np.array([1080, 1920])
ZOOMS = (1, 2.1, 4.2, 16.8)  # slide pixels on a screen pixel; just past a level, which suits both
JUMPS, PANS, FRAME_S = 5, 30, 1 / 60
READERS = ("napari-wsi", "napari-tsor")


def write_repeated(path, field, width, height, factors):
    """Write an Aperio-style slide that is tissue all over. Equal tiles are still each decoded."""

    def tiles(factor):
        size = (len(field) // factor,) * 2
        picture = np.tile(
            cv2.resize(field, size, interpolation=cv2.INTER_AREA), (factor, factor, 1)
        )
        parts = picture.reshape(2, 256, 2, 256, 3).swapaxes(1, 2).reshape(4, 256, 256, 3)
        coded = [imagecodecs.jpeg8_encode(part, 80) for part in parts]
        for row in range(-(-height // factor // 256)):
            for column in range(-(-width // factor // 256)):
                yield coded[row % 2 * 2 + column % 2]

    with tifffile.TiffWriter(path) as tiff:
        for factor in factors:
            tiff.write(
                tiles(factor),
                shape=(height // factor, width // factor, 3),
                dtype="u1",
                tile=(256, 256),
                compression="jpeg",
                description="Aperio format, napari-tsor synthetic phantom|AppMag = 20|MPP = 0.485",
                metadata=None,
            )
    return path


def generated(folder):
    needle = folder / "synthetic-needle.tiff"
    write_phantom(make_phantom(3, 9001, mpp=0.485, length_mm=12), needle)
    with Slide(needle) as slide:
        y, x = tissue_places(slide, 1, share=0.02)[0].astype(int)
        field = slide.read(0, x - 256, y - 256, 512, 512)
    return [
        write_repeated(
            folder / "synthetic-2-gigapixels.svs", field, 51_200, 40_960, (1, 4, 16, 64)
        ),
        needle,
        write_repeated(folder / "synthetic-small.svs", field, 3000, 2200, (1,)),
    ]


def tissue_places(slide, count, share=1.0):
    """Return seeded places as (y, x) in level-0 pixels, within the densest `share` of tissue."""
    overview = slide.overview(512)
    green = cv2.blur(overview[..., 1], (5, 5))
    places = np.argwhere(green <= np.quantile(green[green < 225], share))
    chosen = np.random.default_rng(0).choice(places, count)
    return (chosen + 0.5) * slide.width / overview.shape[1]


def load(reader):
    if reader == "napari-wsi":
        from napari_wsi.reader import wsi_reader_openslide as get_reader
    else:
        import napari_tsor.gui.viewing.opening  # noqa: F401 (imports are not timed, for either)
        from napari_tsor.gui.reader import get_reader
    return lambda path: get_reader(path)(path)[0][:2]


def forget(layer):
    from napari.utils import resize_dask_cache

    from napari_tsor.gui.viewing.layers import slide_view

    resize_dask_cache().cache.clear()
    if view := slide_view(layer):
        view.release()


def milliseconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return 1000 * (time.perf_counter() - start)


def look(layer, centre, zoom):
    """Ask a layer for one frame, as a canvas does, and return the milliseconds that it takes."""
    corners = [layer.data_to_world(centre + side * zoom * VIEW / 2) for side in (-1, 1)]
    return milliseconds(layer._update_draw, zoom, np.array(corners), VIEW)


def through_a_layer(reader, path):
    from napari.layers import Image

    read, times, openings = load(reader), {}, []
    with Slide(path) as slide:
        places, size = tissue_places(slide, JUMPS), np.array([slide.height, slide.width])
    for zoom in (zoom for zoom in ZOOMS if zoom == 1 or (zoom * VIEW < size).any()):
        jumps, half = [], np.minimum(zoom * VIEW, size) / 2
        for place in np.clip(places, half, size - half):
            start = time.perf_counter()
            data, options = read(path)
            layer = Image(data, **options)
            openings.append(1000 * (time.perf_counter() - start))
            time.sleep(FRAME_S)
            jumps.append(look(layer, place, zoom))
            if len(jumps) < JUMPS:
                forget(layer)
        # Along the side with most room, turning at the edge.
        axis, step, pans = np.argmax(size - 2 * half), 100 * zoom, []
        for _ in range(PANS):
            if (
                not half[axis] - abs(step)
                <= place[axis] + step
                <= size[axis] - half[axis] + abs(step)
            ):
                step = -step
            place[axis] += step
            time.sleep(FRAME_S)
            pans.append(look(layer, place, zoom))
        forget(layer)
        times[f"jump at 1/{zoom:g}"] = statistics.median(jumps)
        times[f"pan at 1/{zoom:g}"] = statistics.mean(pans)  # many steps need no new pixels
    return {"opening": statistics.median(openings)} | times


def tour(slide, stops):
    """Yield views as (centre, slide pixels on a screen pixel): jump, zoom in, pan, zoom out."""
    widest = min(16.8, max(slide.width / VIEW[1], slide.height / VIEW[0]))
    for place in tissue_places(slide, stops):
        along = np.array([1.0, 0.3] if slide.height > slide.width else [0.3, 1.0])
        along *= np.sign(np.array([slide.height, slide.width]) / 2 - place)
        for zoom in np.geomspace(widest, 1, 8):
            yield place, zoom
        for zoom in (1, min(widest, 2.1), min(widest, 4.2)):
            for _ in range(8):
                place = place + 100 * zoom * along
                yield place, zoom


def open_window():
    import napari
    from qtpy.QtWidgets import QApplication

    viewer = napari.Viewer()
    viewer.window.resize(1920, 1080)
    for _ in range(5):
        QApplication.processEvents()
    return viewer


def draw(viewer):
    """Draw until the screen holds the exact view. napari fetches new pixels after it draws."""
    from qtpy.QtWidgets import QApplication

    from napari_tsor.gui.viewing.layers import slide_view

    canvas, layer = viewer.window._qt_viewer.canvas, viewer.layers[-1]
    canvas.on_draw(None)
    while (view := slide_view(layer)) and view._drafting:
        QApplication.processEvents()
        time.sleep(0.002)
    shown = []
    link = canvas.native.frameSwapped.connect(lambda: shown.append(True))
    canvas.native.update()
    while not shown:
        QApplication.processEvents()
    canvas.native.frameSwapped.disconnect(link)


def move(viewer, place, zoom):
    layer, camera = viewer.layers[-1], viewer.scene.camera
    camera.center, camera.zoom = tuple(layer.data_to_world(place)), 1 / zoom / layer.scale[-1]
    draw(viewer)


def in_a_window(reader, path):
    from qtpy.QtWidgets import QApplication

    def first_picture():
        data, options = read(path)
        viewer.add_image(data, **options)
        draw(viewer)

    read, viewer, firsts = load(reader), open_window(), []
    for _ in range(4):
        for layer in list(viewer.layers):
            viewer.layers.remove(layer)
            forget(layer)
        QApplication.processEvents()
        firsts.append(milliseconds(first_picture))
    with Slide(path) as slide:
        steps = list(tour(slide, 3))
    frames = []
    for step in steps:
        time.sleep(FRAME_S)
        frames.append(milliseconds(move, viewer, *step))
    return {
        "first picture": statistics.median(firsts[1:]),
        "median frame": statistics.median(frames),
        "95th percentile frame": np.quantile(frames, 0.95),
        "mean frame": statistics.mean(frames),
        "redrawing alone": statistics.median(milliseconds(draw, viewer) for _ in range(9)),
    }


def memory(_, path):
    from napari.components import ViewerModel

    from napari_tsor.gui.viewing.opening import open_slide

    def megabytes():
        return psutil.Process().memory_info().rss / 2**20

    viewer, sizes = ViewerModel(), {"MB at the start": megabytes()}
    with Slide(path) as slide:
        steps = list(itertools.islice(tour(slide, 100), 2000))
    (layer,) = open_slide(viewer, Path(path))
    for done, step in enumerate(steps, 1):
        look(layer, *step)
        if done % 500 == 0:
            sizes[f"MB after {done} steps"] = megabytes()
    for done in range(1, 201):
        viewer.layers.clear()
        look(open_slide(viewer, Path(path))[0], *steps[7 + 32 * (done % 60)])
        if done % 50 == 0:
            gc.collect()
            sizes[f"MB after {done} slides"] = megabytes()
    viewer.layers.clear()
    files = [file.path for file in psutil.Process().open_files()]
    return sizes | {"slides left open": files.count(str(Path(path).resolve()))}


PARTS = {"layer": through_a_layer, "window": in_a_window, "memory": memory}


def measure(part, reader, path):
    command = [sys.executable, __file__, path, "--parts", part, "--only", reader]
    return json.loads(subprocess.check_output(command, text=True).splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slides", nargs="*", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--only", choices=READERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.only:
        print(json.dumps(PARTS[options.parts[0]](options.only, str(options.slides[0]))))
        return
    with tempfile.TemporaryDirectory() as folder:
        slides = options.slides or generated(Path(folder))
        print("| slide | work | napari-wsi, ms | napari-tsor, ms | ratio |")
        for part, path in itertools.product(options.parts, slides):
            if part != "memory":
                theirs, ours = (measure(part, reader, path) for reader in READERS)
                for work, ms in ours.items():
                    figures = f"{theirs[work]:.1f} | {ms:.1f} | {theirs[work] / ms:.1f}x"
                    print(f"| {path.name} | {work} | {figures} |", flush=True)
        if "memory" in options.parts:
            for name, value in measure("memory", READERS[1], slides[0]).items():
                print(f"{name}: {value:.0f}")


if __name__ == "__main__":
    main()
