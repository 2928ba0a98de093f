"""Makes a picture fit for a model before it is stored: a bad one would fail every later turn."""

from io import BytesIO

from brain.words import Problem, Words

MAX_SIDE = 1568  # models scale larger pictures down themselves, and refuse them past 2000
MAX_PIXELS = 120_000_000
MAX_PNG_BYTES = 500_000
FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF")
SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".gif", ".webp", ".bmp", ".tif", ".tiff"})

UNREADABLE = Words(
    "The picture is damaged, or is not JPEG, PNG, GIF, WebP, BMP or TIFF.",
    "图片已损坏，或不是 JPEG、PNG、GIF、WebP、BMP、TIFF 格式。",
)
TOO_LARGE = Words("The picture has over 120 megapixels.", "图片超过 1.2 亿像素。")


def shrink(data: bytes) -> tuple[bytes, str]:
    """The picture upright, opaque and without metadata, and its suffix. Blocks; raises Problem."""
    from PIL import Image, ImageOps

    try:
        source = Image.open(BytesIO(data), formats=FORMATS)
        source.draft(None, (MAX_SIDE, MAX_SIDE))  # a JPEG is then decoded at a fraction of its size
        if source.width * source.height > MAX_PIXELS:
            raise Problem(TOO_LARGE)
        picture = ImageOps.exif_transpose(source).convert("RGBA")
    except Image.DecompressionBombError:
        raise Problem(TOO_LARGE) from None
    except OSError, ValueError, SyntaxError:
        raise Problem(UNREADABLE) from None
    picture.thumbnail((MAX_SIDE, MAX_SIDE))
    flat = Image.new("RGB", picture.size, "white")
    flat.paste(picture, mask=picture)
    if source.format not in ("JPEG", "MPO"):  # lossless keeps a screenshot's text sharp
        flat.save(png := BytesIO(), "PNG")
        if png.tell() <= MAX_PNG_BYTES:
            return png.getvalue(), ".png"
    flat.save(jpeg := BytesIO(), "JPEG", quality=85)
    return jpeg.getvalue(), ".jpg"
