"""Writes the binary files in this folder. Needs LibreOffice with Math, and `pip install extract-msg`."""

import csv
import struct
import subprocess
from pathlib import Path

import compressed_rtf
from extract_msg.ole_writer import OleWriter


def convert(source: str, *endings: str) -> None:
    utf8 = ["--infilter=CSV:44,34,76"] if source.endswith(".csv") else []
    for ending in endings:
        subprocess.run(["soffice", "--headless", *utf8, "--convert-to", ending, source], check=True)


convert("letter.fodt", "docx", "doc", "odt", "rtf")
convert("book.fods", "xlsx", "xls", "ods")
convert("slides.fodp", "pptx", "odp")

rows = [["Tickets"], [], ["ID", "Text", "Town"], ["7", "Zoë’s\nparcel", "Hull"], ["", "Late", "Łódź"]]
with Path("tickets.csv").open("w", encoding="utf-8-sig", newline="") as file:
    csv.writer(file).writerows(rows)
convert("tickets.csv", "xlsx", "xls", "ods")


def store(file: OleWriter, folder: str, header: int, properties: dict[int, str | bytes | int]) -> None:
    """Adds Outlook's properties, each under its tag: a text or bytes as a stream, and numbers in one table."""
    table = bytes(header)
    for tag, value in properties.items():
        if isinstance(value, int):
            table += struct.pack("<IIQ", tag, 6, value)
        else:
            file.addEntry(
                f"{folder}__substg1.0_{tag:08X}", value.encode("utf-16-le") if isinstance(value, str) else value
            )
    file.addEntry(f"{folder}__properties_version1.0", table)


# A mail in a Cyrillic code page, whose page lies in its RTF body, with a forwarded mail and a table attached.
page = rb"{\rtf1\ansi\ansicpg1251\fromhtml1{\*\htmltag <p>}\'c8\'f2\'ee\'e3\'ee {\*\htmltag <s>}90{\*\htmltag </s>}"
page += rb"\htmlrtf junk\htmlrtf0 84{\*\htmltag </p>}}"
mail = OleWriter()
store(
    mail,
    "",
    32,
    {
        0x3FFD0003: 1251,
        0x00390040: (1772528400 + 11644473600) * 10**7,
        0x0037001E: "Счет 17".encode("cp1251"),
        0x0C1A001F: "Pia Lund",
        0x0C1F001F: "/O=EXCHANGE/CN=PIA",
        0x5D01001F: "pia@north.example",
        0x10090102: compressed_rtf.compress(page),
    },
)
store(mail, "__recip_version1.0_#00000000/", 8, {0x0C150003: 2, 0x3001001F: "Ada", 0x39FE001F: "ada@south.example"})
store(mail, "__attach_version1.0_#00000000/", 8, {0x3001001F: "Receipt"})
forwarded = "__attach_version1.0_#00000000/__substg1.0_3701000D/"
store(mail, forwarded, 24, {0x0037001F: "Receipt 5512", 0x1000001F: "You paid 84.20."})
store(mail, "__attach_version1.0_#00000001/", 8, {0x3707001F: "items.csv", 0x37010102: b"Item;Price\nRope;4,50\n"})
mail.write("order.msg")
