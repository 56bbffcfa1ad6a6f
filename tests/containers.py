"""Writers that put the same pixels in every container that a library can write."""

import io
import struct

import cv2
import numpy as np
import tifffile
import zarr
from PIL import Image, ImageCms
from support import write_slide

TILED = {"tile": (256, 256), "compression": "zlib", "compressionargs": {"level": 1}}


def halved(planes):
    size = (planes.shape[2] // 2, planes.shape[1] // 2)
    means = np.stack([cv2.resize(one, size) for one in planes.astype("f4")])
    return (means if planes.dtype.kind == "f" else means.round()).astype(planes.dtype)


def write_zarr(path, planes, mpp, channels=None, version="0.5", levels=1, inside=""):
    root = zarr.open_group(path, mode="w", zarr_format=3 if version == "0.5" else 2)
    group = root.create_group(inside) if inside else root
    datasets = []
    for level in range(levels):
        group.create_array(str(level), data=planes[None, :, None], chunks=(1, 1, 1, 256, 256))
        scale = [1, 1, 1, *[1000 * mpp * 2**level] * 2]
        steps = [{"type": "scale", "scale": scale}]
        datasets.append({"path": str(level), "coordinateTransformations": steps})
        planes = halved(planes)
    axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    stated = {"multiscales": [{"axes": axes, "datasets": datasets, "version": version}]}
    if channels:
        stated["omero"] = {"channels": [{"label": n, "color": c} for n, c in channels.items()]}
    group.attrs.update({"ome": stated} if version == "0.5" else stated)
    if inside:
        root.attrs["bioformats2raw.layout"] = 3
    return path


def write_ome(path, image, mpp, axes="YXS", **metadata):
    metadata |= {"axes": axes, "PhysicalSizeX": mpp, "PhysicalSizeY": mpp}
    kind = "rgb" if axes.endswith("S") else "minisblack"
    tifffile.imwrite(path, image, ome=True, photometric=kind, metadata=metadata, **TILED)
    return path


def write_qptiff(path, planes, mpp, channels):
    def page(pixels, kind, factor=1, extra="", **options):
        root = "PerkinElmer-QPI-ImageDescription"
        tiff.write(
            pixels,
            description=f"<{root}><ImageType>{kind}</ImageType>{extra}</{root}>",
            software="PerkinElmer-QPI",
            metadata=None,
            resolution=(1e4 / mpp / factor,) * 2,
            resolutionunit="centimeter",
            **options,
        )

    facts = [f"<Name>{n}</Name><Color>{c}</Color>" for n, c in channels.items()] or [""]
    with tifffile.TiffWriter(path) as tiff:
        for plane, extra in zip(planes, facts, strict=True):
            page(plane, "FullResolution", 1, extra + "<Objective>20x</Objective>", **TILED)
        page(np.zeros((30, 40, 3), np.uint8), "Thumbnail")
        for plane, extra in zip(halved(planes) if channels else [], facts, strict=False):
            page(plane, "ReducedResolution", 2, extra, **TILED)
        page(np.full((50, 90, 3), 10, np.uint8), "Overview")
        page(np.full((60, 60, 3), 20, np.uint8), "Label")
    return path


def write_leica(path, image, mpp):
    """Write a region at an offset on a larger glass, as Leica scanners store it."""
    height, width, _ = image.shape
    nm = round(1000 * mpp)
    description = f"""<?xml version="1.0"?>
    <scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
    <collection sizeX="{3 * width * nm}" sizeY="{3 * height * nm}"><image>
    <pixels><dimension sizeX="{width}" sizeY="{height}" r="0" ifd="0"/></pixels>
    <view sizeX="{width * nm}" sizeY="{height * nm}" offsetX="{300 * nm}" offsetY="{70 * nm}"/>
    <scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>
    <illuminationSettings><illuminationSource>brightfield</illuminationSource>
    </illuminationSettings></scanSettings></image></collection></scn>"""
    return write_slide(path, image, mpp, [1], description=description)


def write_philips(path, image, mpp, factors=(1,)):
    def attribute(name, content):
        return f'<Attribute Name="{name}">{content}</Attribute>'

    def array(kind, *contents):
        items = "".join(f'<DataObject ObjectType="{kind}">{one}</DataObject>' for one in contents)
        return f"<Array>{items}</Array>"

    def spacing(factor):
        mm = factor * mpp / 1000
        return attribute("DICOM_PIXEL_SPACING", f'"{mm}" "{mm}"')

    levels = attribute(
        "PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE",
        array("PixelDataRepresentation", *map(spacing, factors)),
    )
    scan = array("DPScannedImage", attribute("PIM_DP_IMAGE_TYPE", "WSI") + spacing(1) + levels)
    scans = attribute("PIM_DP_SCANNED_IMAGES", scan)
    description = f'<DataObject ObjectType="DPUfsImport">{scans}</DataObject>'
    options = {"description": description, "software": "Philips DP v1.0"}
    return write_slide(path, image, None, factors, **options)


def write_ventana(path, image, mpp):
    xmp = f'<iScan Magnification="20" ScanRes="{mpp}"/>'.encode()
    with tifffile.TiffWriter(path) as tiff:
        tags = [(700, 1, len(xmp), xmp)]
        tiff.write(image[:64, :64], description="Label Image", extratags=tags, metadata=None)
        tiff.write(image, description="level=0 mag=20 quality=90", metadata=None, **TILED)
    return path


def write_png(path, image, mpp, **options):
    Image.fromarray(image).save(path, dpi=(25_400 / mpp,) * 2, compress_level=1, **options)
    return path


def as_planes(image):
    return np.ascontiguousarray(image.transpose(2, 0, 1))


LOSSLESS = {
    "tiled.tiff": lambda path, image, mpp: write_slide(path, image, mpp, [1]),
    "strips.tif": lambda path, image, mpp: write_slide(path, image, mpp, [1], None),
    "plain.tif": lambda path, image, mpp: write_slide(
        path, image, mpp, [1], None, compression=None, compressionargs=None
    ),
    "rgb.ome.tif": write_ome,
    "split.ome.tif": lambda path, image, mpp: write_ome(path, as_planes(image), mpp, "CYX"),
    "v5.ome.zarr": lambda path, image, mpp: write_zarr(path, as_planes(image), mpp),
    "raw.zarr": lambda path, image, mpp: write_zarr(
        path,
        as_planes(image)[::-1],
        mpp,
        {"Channel 0": "0000FF", "Channel 1": "00FF00", "Channel 2": "FF0000"},
        "0.4",
        inside="0",
    ),
    "akoya.qptiff": lambda path, image, mpp: write_qptiff(path, [image], mpp, {}),
    "leica.scn": write_leica,
    "philips.tiff": write_philips,
    "ventana.bif": write_ventana,
    "field.png": write_png,
}


def swapped_profile():
    """Return a colour profile by which a file's red is the screen's green, and its green red."""
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    (tags,) = struct.unpack(">I", srgb[128:132])
    end = 132 + 12 * tags
    table = srgb[132:end].replace(b"rXYZ", b"____").replace(b"gXYZ", b"rXYZ")
    profile = srgb[:132] + table.replace(b"____", b"gXYZ") + srgb[end:]
    return ImageCms.ImageCmsProfile(io.BytesIO(profile)).tobytes()


def drop_tile(path, index, level):
    """Leave a tile with no bytes, as a sparse TIFF stores it."""
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for name in ("TileOffsets", "TileByteCounts"):
            tag = tiff.pages[level].tags[name]
            tag.overwrite([0 if at == index else value for at, value in enumerate(tag.value)])
    return path


def spoil_tile(path, index, level=0, skip=0):
    """Overwrite part of a stored tile, from `skip` of the way into it."""
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages[level]
        start = page.dataoffsets[index] + int(skip * page.databytecounts[index])
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(200))
    return path
