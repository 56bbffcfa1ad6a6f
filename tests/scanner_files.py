"""Writers for the scanner formats that need more than a few lines."""

import io
import struct

import imagecodecs
import numpy as np
import pydicom
import tifffile
from containers import TILED
from PIL import Image
from pydicom.encaps import encapsulate
from pydicom.uid import JPEG2000, JPEGBaseline8Bit, VLWholeSlideMicroscopyImageStorage
from pylibCZIrw import czi

GLASS = (244, 243, 245)


def core(height, width):
    """Return a pink band on glass, with purple blocks that show any shift or turn."""
    picture = np.full((height, width, 3), GLASS, np.uint8)
    picture[height // 8 :, width // 8 : -width // 4] = (228, 158, 198)
    rng = np.random.default_rng(0)
    for y, x in rng.uniform((0.15, 0.15), (0.95, 0.7), (60, 2)) * (height, width):
        picture[int(y) : int(y) + 20, int(x) : int(x) + 20] = (98, 58, 148)
    return picture


def shrunk(picture, factor):
    return np.asarray(Image.fromarray(picture).reduce(factor))


def padded(picture, tile):
    extra = [(0, -side % tile) for side in picture.shape[:2]]
    return np.pad(picture, [*extra, (0, 0)], constant_values=GLASS[0])


def tiles_of(picture, tile):
    picture = padded(picture, tile)
    return [
        np.ascontiguousarray(picture[y : y + tile, x : x + tile])
        for y in range(0, picture.shape[0], tile)
        for x in range(0, picture.shape[1], tile)
    ]


def jpeg(tile, **options):
    buffer = io.BytesIO()
    Image.fromarray(tile).save(buffer, "JPEG", quality=95, **options)
    return buffer.getvalue()


def without_jfif(tile):
    stream = jpeg(tile)
    return stream[:2] + stream[20:]


def jpeg_2000_of_ycbcr(tile):
    samples = np.asarray(Image.fromarray(tile).convert("YCbCr"))
    return imagecodecs.jpeg2k_encode(samples, codecformat="j2k", mct=False)


def item(**fields):
    dataset = pydicom.Dataset()
    dataset.update(fields)
    return dataset


def write_dicom(
    path, picture, mpp, colours="YBR_FULL_422", encode=jpeg, shuffled=False, dropped=(), **fields
):
    """Write one level; the files in a folder are one series.

    A `shuffled` level is sparse, and lacks the tiles whose numbers are `dropped`.
    """
    frames, tile = [encode(one) for one in tiles_of(picture, 256)], 256
    spacing = item(PixelSpacing=[f"{mpp / 1000:.6f}"] * 2)
    dataset = item(
        SOPClassUID=VLWholeSlideMicroscopyImageStorage, SOPInstanceUID=f"2.25.{round(mpp * 100)}",
        SeriesInstanceUID="2.25.7", ImageType=["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
        DimensionOrganizationType="TILED_SPARSE" if shuffled else "TILED_FULL",
        SamplesPerPixel=3, PhotometricInterpretation=colours, PlanarConfiguration=0,
        NumberOfFrames=len(frames), Rows=tile, Columns=tile, BitsAllocated=8, BitsStored=8,
        HighBit=7, PixelRepresentation=0, TotalPixelMatrixFocalPlanes=1,
        TotalPixelMatrixColumns=picture.shape[1], TotalPixelMatrixRows=picture.shape[0],
        SharedFunctionalGroupsSequence=[item(PixelMeasuresSequence=[spacing])],
    )  # fmt: skip
    if shuffled:
        order = np.random.default_rng(0).permutation(len(frames)).tolist()
        order = [index for index in order if index not in dropped]
        dataset.NumberOfFrames = len(order)
        frames, across = [frames[index] for index in order], -(-picture.shape[1] // tile)
        places = [
            item(
                RowPositionInTotalImagePixelMatrix=index // across * tile + 1,
                ColumnPositionInTotalImagePixelMatrix=index % across * tile + 1,
            )
            for index in order
        ]
        groups = [item(PlanePositionSlideSequence=[place]) for place in places]
        dataset.PerFrameFunctionalGroupsSequence = groups
    dataset.update(fields)
    dataset.PixelData = encapsulate(frames)
    dataset.file_meta = pydicom.FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = JPEGBaseline8Bit if frames[0][1] == 0xD8 else JPEG2000
    path.parent.mkdir(exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_bif(path, picture, ways=("RIGHT", "UP"), overlap=0, confidence=99, second_at=(700, 60)):
    """Write two areas of 2 x 2 tiles, side by side in a picture of 1024 x 512 pixels."""
    scan = '<iScan Magnification="20" ScanRes="0.5"/>'
    joints = "".join(
        f'<TileJointInfo FlagJoined="1" Confidence="{confidence}" Direction="{ways[way]}" '
        f'Tile1="{a}" Tile2="{b}" OverlapX="{overlap}" OverlapY="{overlap}"/>'
        for way, a, b in ((0, 1, 2), (0, 4, 3), (1, 1, 4), (1, 2, 3))
        if ways[way]
    )
    areas = "".join(
        '<ImageInfo AOIScanned="1" Width="256" Height="256" NumRows="2" NumCols="2" '
        f'Pos-X="{x}" Pos-Y="{y}">{joints}</ImageInfo>'
        for x, y in ((0, 0), second_at)
    )
    layout = (
        f"<EncodeInfo><SlideStitchInfo>{areas}</SlideStitchInfo><AoiOrigin>"
        '<AOI0 OriginX="0" OriginY="0"/><AOI1 OriginX="512" OriginY="0"/></AoiOrigin></EncodeInfo>'
    )
    first, second = ([(700, 1, len(text), text.encode())] for text in (scan, layout))
    with tifffile.TiffWriter(path, shaped=False) as tiff:
        tiff.write(picture[:32, :32], description="Label_Image", extratags=first)
        tiff.write(picture, description="level=0 mag=20", extratags=second, **TILED)
        tiff.write(shrunk(picture, 2), description="level=1 mag=10", **TILED)
    return path


def write_scn(path, picture, inset):
    """Write two regions at 0.5 um, and an overview that begins `inset` nm into the glass."""
    height, width, _ = picture.shape
    glass = (2000 * width, 2000 * height)

    def image(pages, size, extent, offset, power):
        levels = "".join(
            f'<dimension sizeX="{size[0] >> r}" sizeY="{size[1] >> r}" r="{r}" ifd="{page}"/>'
            for r, page in enumerate(pages)
        )
        return (
            f'<image><pixels>{levels}</pixels><view sizeX="{extent[0]}" sizeY="{extent[1]}" '
            f'offsetX="{offset[0]}" offsetY="{offset[1]}"/><scanSettings><objectiveSettings>'
            f"<objective>{power}</objective></objectiveSettings><illuminationSettings>"
            "<illuminationSource>brightfield</illuminationSource></illuminationSettings>"
            "</scanSettings></image>"
        )

    size, extent = (width, height), (500 * width, 500 * height)
    description = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="{glass[0]}" sizeY="{glass[1]}">'
        + image([0], (width // 4, height // 4), [n - inset for n in glass], (inset, inset), 0.6)
        + image([1, 2], size, extent, (50_000, 20_000), 20)
        + image([3, 4], size, extent, (100_000 + extent[0], 60_000), 20)
        + "</collection></scn>"
    )
    with tifffile.TiffWriter(path, shaped=False) as tiff:
        tiff.write(shrunk(picture, 4), description=description, **TILED)
        for region in (picture, picture[::-1]):
            for factor in (1, 2):
                tiff.write(shrunk(region, factor), **TILED)
    return path


def write_czi(path, blocks, compression="zstd1:ExplicitLevel=1", **metadata):
    """Write a CZI at 0.5 um with Zeiss's library. A block is pixels and options for `write`."""
    with czi.create_czi(str(path), compression_options=compression) as writer:
        for pixels, options in blocks:
            writer.write(np.ascontiguousarray(np.atleast_3d(pixels)[..., ::-1]), **options)
        writer.write_metadata(scale_x=0.5e-6, scale_y=0.5e-6, **metadata)
    return path


def write_czi_pyramid(path, levels, origin, compression=4):
    """Write JPEG XR levels by downsample, as slide scanners do and Zeiss's library cannot."""

    def segment(name, content):
        content += bytes(-len(content) % 32)
        return struct.pack("<16sqq", name, len(content), len(content)) + content

    height, width, _ = levels[1].shape
    start, body, entries = 32 + 512, b"", []
    for factor, pixels in levels.items():
        axes = [(b"X", origin[0], width, pixels.shape[1]), (b"Y", origin[1], height, len(pixels))]
        axes += [(b"C", 0, 1, 1), (b"S", 0, 1, 1)] + ([(b"M", 0, 1, 1)] if factor == 1 else [])
        facts = (start + len(body), 0, compression, factor > 1, len(axes))
        entry = struct.pack("<2siqiiB5xi", b"DV", 3, *facts)
        entry += b"".join(struct.pack("<4siifi", a, at, n, 0, kept) for a, at, n, kept in axes)
        data = imagecodecs.jpegxr_encode(pixels, level=1.0)
        data = data.replace(b"\x76\x8d\xc9\x0d", b"\x76\x8d\xc9\x0c", 1)  # decodes to BGR
        head = (struct.pack("<iiq", 0, 0, len(data)) + entry).ljust(256, b"\0")
        body += segment(b"ZISRAWSUBBLOCK", head + data)
        entries.append(entry)
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))
    header = struct.pack("<ii8x32xiqqiq", 1, 0, 0, start + len(body), 0, 0, 0).ljust(512, b"\0")
    path.write_bytes(segment(b"ZISRAWFILE", header) + body + directory)
    return path
