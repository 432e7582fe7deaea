"""Writes the pictures in this folder. Needs the DejaVu fonts, libtiff's tiffcp, and `pip install pillow`."""

import subprocess

from PIL import Image, ImageDraw, ImageFont


def page(size: tuple[int, int], rows: list[str]) -> Image.Image:
    """Rows are 40 pixels apart, and their cells 220."""
    picture = Image.new("L", size, "white")
    for down, row in enumerate(rows):
        for across, cell in enumerate(row.split("\t")):
            place = (30 + 220 * across, 30 + 40 * down)
            ImageDraw.Draw(picture).text(place, cell, font=ImageFont.truetype("DejaVuSans.ttf", 22))
    return picture.point(lambda shade: round(shade / 85) * 85)


receipt = page(
    (600, 250),
    [
        "Müller & Söhne, Köln",
        "Item\tQuantity\tAmount",
        "Copy paper\t12\t54.00",
        "Returned toner\t3\t-87.60",
        "Desk lamp\t7\t219.08",
    ],
)
receipt.save("receipt.png", optimize=True)
receipt.save("receipt.webp", quality=80)
exif = Image.Exif()
exif[274] = 6
receipt.rotate(90, expand=True).save("exif.jpg", exif=exif, quality=70)
receipt.rotate(-4, Image.Resampling.BICUBIC, expand=True, fillcolor="white").save("skewed.jpg", quality=70)
page((600, 210), ["Счет на оплату товара", "ТОВАР", "Бумага офисная\t\t3450.00", "Спасибо за покупку"]).save(
    "cyrillic.png", optimize=True
)

# Rows so close that the detector joins the quantities.
column = Image.new("L", (600, 230), "white")
for down, name in enumerate(["Copy paper", "Toner", "Desk lamp", "Envelopes", "Stapler", "Pencils"]):
    row = f"{name:<16}{'121314'[down]}      {down + 1}4.50"
    ImageDraw.Draw(column).text((30, 30 + 22 * down), row, font=ImageFont.truetype("DejaVuSansMono.ttf", 22))
column.save("column.png", optimize=True)

second = page((600, 250), ["Pay within thirty days"])
first, last = (each.convert("1", dither=Image.Dither.NONE) for each in (receipt, second))
first.save("pages.tif", save_all=True, append_images=[last], compression="group4")
receipt.save("scan.pdf", save_all=True, append_images=[second.rotate(180)], resolution=150, quality=70)

# One small picture in each way that scanners and fax servers store it.
word = page((117, 70), ["Total"]).convert("1", dither=Image.Dither.NONE)
word.save("word.png")
word.save("word-plain.tif")
word.save("word-huffman.tif", compression="tiff_ccitt")
for name, options in {
    "g3": "-c g3:1d -r 16",
    "g3-2d-filled": "-c g3:2d:fill -f lsb2msb",
    "g4-reversed": "-c g4 -f lsb2msb -B",
    "tiles": "-c zip -t -w 32 -l 32",
}.items():
    subprocess.run(["tiffcp", *options.split(), "word-plain.tif", f"word-{name}.tif"], check=True)
word.save("word-white-is-zero.tif", compression="group4", tiffinfo={262: 0})
word.rotate(90, expand=True).save("word-turned.tif", compression="group4", tiffinfo={274: 6})
word.resize((117, 35)).save("half-rows.tif", compression="group3", dpi=(200, 100))
word.convert("RGB").quantize(2).save("word-palette.tif", compression="tiff_lzw")
word.convert("CMYK").save("word-cmyk.tif", compression="tiff_adobe_deflate")
word.convert("YCbCr").save("word-jpeg.tif", compression="jpeg")
word.convert("I").point(lambda shade: shade * 257).convert("I;16").save("word-16.tif", compression="tiff_lzw")
word.convert("RGB").save("word-rgb.tif", compression="tiff_lzw")
subprocess.run(["tiffcp", "-p", "separate", "word-rgb.tif", "word-planes.tif"], check=True)
clear = Image.new("RGBA", word.size, "black")
clear.putalpha(word.convert("L").point(lambda shade: 255 - shade))
clear.save("word-clear.png")
clear.save("word-clear.tif", compression="tiff_lzw")
