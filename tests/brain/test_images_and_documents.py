import random
import zipfile
from io import BytesIO

import pytest
from PIL import Image

from brain.documents import document_text
from brain.images import MAX_SIDE, shrink
from brain.words import Problem


def encoded(picture, kind, **options):
    picture.save(data := BytesIO(), kind, **options)
    return data.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF"])
def test_every_format_comes_out_small_and_true_to_its_suffix(kind):
    data, suffix = shrink(encoded(Image.new("RGB", (3136, 100), "red"), kind))
    picture = Image.open(BytesIO(data))
    assert picture.size == (MAX_SIDE, 50)
    assert picture.format == {".jpg": "JPEG", ".png": "PNG"}[suffix]


def test_a_photo_is_turned_upright_and_loses_its_metadata():
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "camera maker"})
    data, _ = shrink(encoded(Image.new("RGB", (40, 20)), "JPEG", exif=exif))
    assert Image.open(BytesIO(data)).size == (20, 40) and b"camera maker" not in data


def test_transparency_becomes_white_and_noise_becomes_jpeg():
    data, _ = shrink(encoded(Image.new("RGBA", (4, 4)), "PNG"))
    assert Image.open(BytesIO(data)).getpixel((0, 0)) == (255, 255, 255)
    noise = Image.frombytes("RGB", (600, 600), random.Random(1).randbytes(600 * 600 * 3))
    assert shrink(encoded(noise, "PNG"))[1] == ".jpg"


def test_a_bad_picture_is_a_problem():
    whole = encoded(Image.effect_noise((99, 99), 9), "PNG")
    for data in b"", b"<svg/>", whole[: len(whole) // 2]:
        with pytest.raises(Problem, match="damaged"):
            shrink(data)
    with pytest.raises(Problem, match="megapixels"):
        shrink(encoded(Image.new("1", (14_000, 14_000)), "PNG"))


def test_a_word_file_is_read_whatever_the_case_of_its_suffix(tmp_path):
    office = "http://schemas.openxmlformats.org"
    with zipfile.ZipFile(tmp_path / "周报.DOCX", "w") as docx:
        docx.writestr(
            "_rels/.rels",
            f'<Relationships xmlns="{office}/package/2006/relationships"><Relationship Id="r" '
            f'Type="{office}/officeDocument/2006/relationships/officeDocument" '
            'Target="word/document.xml"/></Relationships>',
        )
        docx.writestr(
            "word/document.xml",
            f'<w:document xmlns:w="{office}/wordprocessingml/2006/main"><w:body><w:p><w:r>'
            "<w:t>周五开评审会</w:t></w:r></w:p></w:body></w:document>",
        )
    assert document_text(tmp_path / "周报.DOCX").strip() == "周五开评审会"


def test_other_files_are_not_documents_and_unreadable_ones_say_why(tmp_path):
    assert document_text(tmp_path / "notes.txt") is None
    with pytest.raises(Problem, match="could not be read"):
        document_text(tmp_path / "a.pdf", b"%PDF-1.4 nonsense")
    with pytest.raises(Problem, match="scan"):
        document_text(tmp_path / "a.pdf", encoded(Image.new("RGB", (900, 900)), "PDF"))
