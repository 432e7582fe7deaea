"""Writes the binary files in this folder. Needs LibreOffice, and `pip install reportlab`."""

import subprocess

from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas

for ending in ("docx", "pdf"):
    subprocess.run(["soffice", "--headless", "--convert-to", ending, "invoice.fodt"], check=True)

picture = ImageReader(Image.new("L", (30, 40), "white"))
scan = Canvas("scan.pdf", invariant=True)
scan.drawImage(picture, 0, 0, 595, 842)
scan.save()

# A table drawn column by column with a form field, a bare scan, a scan with a text layer, and a page on its side.
pages = Canvas("pages.pdf", invariant=True)
for x, column in [(50, ["Copy paper", "Envelopes"]), (300, ["4", "10"]), (400, ["87.60", "32.50"])]:
    for row, cell in enumerate(column):
        pages.drawString(x, 750 - 16 * row, cell)
pages.acroForm.textfield(name="signed", value="Ada Byron", x=50, y=400)
pages.showPage()
pages.drawImage(picture, 0, 0, 595, 842)
pages.showPage()
pages.drawImage(picture, 0, 0, 595, 842)
pages.drawString(50, 700, "Recognised text", mode=3)
pages.showPage()
pages.rotate(90)
for x, y, text in [(50, -120, "below"), (50, -100, "Sideways"), (300, -100, "row")]:
    pages.drawString(x, y, text)
pages.save()
