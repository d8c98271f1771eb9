"""A picture saved in each form that fedfire reads, with the plain RGB picture that it shows."""

import io

import numpy as np
from PIL import Image

Turn = Image.Transpose
STORED_AS = {
    2: Turn.FLIP_LEFT_RIGHT,
    3: Turn.ROTATE_180,
    4: Turn.FLIP_TOP_BOTTOM,
    5: Turn.TRANSPOSE,
    6: Turn.ROTATE_90,
    7: Turn.TRANSVERSE,
    8: Turn.ROTATE_270,
}
"""What a camera does to the upright picture when it writes each EXIF orientation."""
FINE = {"quality": 95, "subsampling": 0}


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def sideways(image, orientation, format, **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return saved(image.transpose(STORED_AS[orientation]), format, exif=exif.tobytes(), **options)


def _in_mode(mode, format, **options):
    def make(image):
        changed = image.quantize() if mode == "P" else image.convert(mode)
        twin = image if mode in ("RGBA", "CMYK") else changed.convert("RGB")
        return saved(changed, format, **options), twin

    return make


def _deep(format, dtype):
    def make(image):
        values = np.asarray(image.convert("L")).astype(np.uint16) * 257
        return saved(Image.fromarray(values.astype(dtype)), format), image.convert("L").convert(
            "RGB"
        )

    return make


def _translucent(image):
    veiled = image.convert("RGBA")
    veiled.putalpha(Image.linear_gradient("L").resize(image.size))
    return saved(veiled), image


def _animated(image):
    first = image.quantize()
    return saved(first, "GIF", save_all=True, append_images=[first.rotate(90)]), first.convert(
        "RGB"
    )


def _turned(orientation, format, **options):
    return lambda image: (sideways(image, orientation, format, **options), image)


LOSSY = {
    "JPEG": _in_mode("RGB", "JPEG", **FINE),
    "JPEG, progressive": _in_mode("RGB", "JPEG", progressive=True, **FINE),
    "JPEG, grey": _in_mode("L", "JPEG", quality=95),
    "JPEG, CMYK": _in_mode("CMYK", "JPEG", **FINE),
    "JPEG, EXIF 6": _turned(6, "JPEG", **FINE),
    "WebP, lossy": _in_mode("RGB", "WEBP", quality=95),
    "AVIF": _in_mode("RGB", "AVIF", quality=95, speed=10),
    "AVIF, EXIF 6": _turned(6, "AVIF", quality=95, speed=10),
}
FORMS = LOSSY | {
    "PNG, grey": _in_mode("L", "PNG"),
    "PNG, grey with alpha": _in_mode("LA", "PNG"),
    "PNG, palette": _in_mode("P", "PNG", transparency=0),
    "PNG, alpha": _translucent,
    "PNG, 16-bit": _deep("PNG", "<u2"),
    "WebP, lossless": _in_mode("RGBA", "WEBP", lossless=True, method=0),
    "WebP, EXIF 8": _turned(8, "WEBP", lossless=True, method=0),
    "BMP": _in_mode("RGB", "BMP"),
    "BMP, palette": _in_mode("P", "BMP"),
    "TIFF, LZW": _in_mode("RGB", "TIFF", compression="tiff_lzw"),
    "TIFF, CMYK": _in_mode("CMYK", "TIFF"),
    "TIFF, 16-bit big-endian": _deep("TIFF", ">u2"),
    "TIFF, EXIF 6": _turned(6, "TIFF"),
    "GIF, animated": _animated,
    **{f"PNG, EXIF {orientation}": _turned(orientation, "PNG") for orientation in STORED_AS},
}
